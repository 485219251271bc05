// An LTE cell whose UEs upload over TCP at the rates that `ebbline serve` grants. It decides nothing.
#include <unistd.h>

#include <iostream>
#include <list>
#include <map>

#include "controller.h"
#include "files.h"
#include "network.h"
#include "upload.h"

constexpr uint32_t BACKGROUND_UES = 4;
constexpr uint16_t FIRST_PORT = 1024;
constexpr size_t MAX_CONTENTS = 60'000;  // each has a port of its own
constexpr double ATTACH_S = 0.5;

// The unmanaged UEs, which share the background equally. An idle UE costs time, so there may be none.
uint32_t UnmanagedUes(const Workload& work) {
    return *std::max_element(work.background_bps.begin(), work.background_bps.end()) > 0 ? BACKGROUND_UES : 0;
}

class Cell {
  public:
    Cell(const Workload& workload, const std::string& endpoint)
        : m_work(workload),
          m_controller(endpoint),
          m_network(BuildNetwork(m_work.link_bps.size() + UnmanagedUes(m_work), m_work.capacity_bps)) {
        if (m_work.ue.size() > MAX_CONTENTS)
            throw std::runtime_error("the limit is " + std::to_string(MAX_CONTENTS) + " contents");
    }

    Receipts Run() {
        Advance(ATTACH_S);
        for (uint32_t ue = m_work.link_bps.size(); ue < m_network.ues.GetN(); ue++)
            m_unmanaged.emplace_back(m_network, ue, m_port++, UINT64_MAX, Time::Max(), m_background_bytes);
        RunSlot(m_work.background_bps[0]);
        const Time start = Simulator::Now();

        Receipts receipts;
        for (uint32_t slot = 0; slot + 1 < m_work.background_bps.size(); slot++) {
            Admit(slot);
            Control(slot, receipts);
            RunSlot(m_work.background_bps[slot + 1]);
            receipts.background_bytes.push_back(m_background_bytes);
            receipts.managed_bytes.push_back(m_managed_bytes);
        }
        for (const auto& [content, upload] : m_uploads) {
            receipts.received_bytes.push_back(upload.received_bytes);
            receipts.in_time_bytes.push_back(upload.in_time_bytes);
            receipts.last_byte_s.push_back((upload.last_byte - start).GetSeconds());
        }
        return receipts;
    }

  private:
    void Admit(uint32_t slot) {
        for (size_t content = 0; content < m_work.ue.size(); content++)
            if (m_work.arrival_slot.at(content) == slot)
                m_uploads.try_emplace(
                    content, m_network, m_work.ue[content], m_port++, m_work.size_bytes.at(content),
                    Simulator::Now() + Seconds(m_work.tolerance_s.at(content)), m_managed_bytes);
    }

    // Report the waiting uploads and the slot that has just ended, and pace each upload as the plan says.
    void Control(uint32_t slot, Receipts& receipts) {
        State state;
        state.cell = "ns3-" + std::to_string(getpid());  // a server remembers cells by name
        state.time_s = m_work.start_s + slot * m_work.slot_s;
        state.slot_s = m_work.slot_s;
        state.capacity_bps = m_work.capacity_bps;
        state.target_bps = m_work.target_bps;
        state.load_bps = (m_background_bytes + m_managed_bytes) * 8 / m_work.slot_s;
        if (m_work.reports_managed) state.managed_bps = m_managed_bytes * 8 / m_work.slot_s;
        std::vector<Upload*> rows;
        for (auto& [content, upload] : m_uploads) {
            if (!upload.RemainingBytes()) continue;
            rows.push_back(&upload);
            state.ue.push_back(m_work.ue[content]);
            state.remaining_bytes.push_back(upload.RemainingBytes());
            state.deadline_s.push_back((upload.due - Simulator::Now()).GetSeconds());
            state.link_bps.push_back(m_work.link_bps.at(m_work.ue[content]));
        }

        const Plan plan = m_controller.Decide(state);
        auto& backlog_bytes = receipts.backlog_bytes.emplace_back();
        auto& qos_rows = receipts.qos_rows.emplace_back();
        for (size_t row = 0; row < rows.size(); row++) {
            backlog_bytes += state.remaining_bytes[row];
            qos_rows.at(plan.qos.at(row))++;
            rows[row]->Pace(plan.rate_bps.at(row), m_work.slot_s);
        }
    }

    void RunSlot(double background_bps) {
        for (Upload& upload : m_unmanaged) upload.Pace(background_bps / BACKGROUND_UES, m_work.slot_s);
        m_background_bytes = m_managed_bytes = 0;
        Advance(m_work.slot_s);
    }

    static void Advance(double duration_s) {
        Simulator::Stop(Seconds(duration_s));
        Simulator::Run();
    }

    const Workload m_work;
    Controller m_controller;
    const Network m_network;
    std::map<size_t, Upload> m_uploads;  // by their place in the workload
    std::list<Upload> m_unmanaged;
    uint16_t m_port = FIRST_PORT;
    uint64_t m_background_bytes = 0, m_managed_bytes = 0;  // received in this slot
};

int main(int argc, char** argv) {
    std::string workload = "workload.msgpack", receipts = "receipts.msgpack",
                endpoint = "tcp://127.0.0.1:5560";
    SetDefaults();
    CommandLine line;
    line.Usage("Run a workload in an LTE cell, under the plans of an Ebbline server.");
    line.AddValue("workload", "The file from write_workload", workload);
    line.AddValue("receipts", "Where to write the file for read_outcome", receipts);
    line.AddValue("endpoint", "Where the server listens", endpoint);
    line.Parse(argc, argv);
    int status = 0;
    try {
        WriteReceipts(receipts, Cell(ReadWorkload(workload), endpoint).Run());
    } catch (const std::exception& error) {
        std::cerr << "Error: " << error.what() << '\n';
        status = 1;
    }
    Simulator::Destroy();
    return status;
}
