// The workload that the SDK writes and the receipts that it scores. See ebbline_sdk/cell/exchange.py.
#pragma once

#include <array>
#include <fstream>
#include <iterator>
#include <msgpack.hpp>
#include <stdexcept>
#include <string>
#include <vector>

constexpr int FORMAT = 1;

struct Workload {
    double start_s = 0, slot_s = 0, capacity_bps = 0, target_bps = 0;
    bool reports_managed = true;
    std::vector<double> background_bps;  // the slot before the episode, then each slot
    std::vector<double> link_bps;        // for each UE; the rest are for each content
    std::vector<uint32_t> ue, arrival_slot;
    std::vector<double> tolerance_s;
    std::vector<uint64_t> size_bytes;
    MSGPACK_DEFINE_MAP(start_s, slot_s, capacity_bps, target_bps, reports_managed, background_bps, link_bps,
                       ue, arrival_slot, tolerance_s, size_bytes)
};

struct Receipts {
    int format = FORMAT;
    std::vector<uint64_t> background_bytes, managed_bytes, backlog_bytes;  // for each slot
    std::vector<std::array<uint32_t, 5>> qos_rows;
    std::vector<uint64_t> received_bytes, in_time_bytes;  // for each content
    std::vector<double> last_byte_s;
    MSGPACK_DEFINE_MAP(format, background_bytes, managed_bytes, backlog_bytes, qos_rows, received_bytes,
                       in_time_bytes, last_byte_s)
};

struct Version {
    int format = 0;
    MSGPACK_DEFINE_MAP(format)
};

inline Workload ReadWorkload(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error("cannot read " + path);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    try {
        const auto content = msgpack::unpack(bytes.data(), bytes.size());
        if (const int format = content->as<Version>().format; format != FORMAT)
            throw std::runtime_error("it has format " + std::to_string(format) + ", and this program reads " +
                                     std::to_string(FORMAT));
        const auto workload = content->as<Workload>();
        if (workload.background_bps.empty()) throw std::runtime_error("it has no slots");
        return workload;
    } catch (const std::exception& error) {
        throw std::runtime_error(path + " is not a workload: " + error.what());
    }
}

inline void WriteReceipts(const std::string& path, const Receipts& receipts) {
    std::ofstream file(path, std::ios::binary);
    msgpack::pack(file, receipts);
    if (!file.flush()) throw std::runtime_error("cannot write " + path);
}
