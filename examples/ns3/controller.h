// The `cell` request and its `plan`, on libzmq and msgpack alone. docs/wire.md has the protocol.
#pragma once

#include <zmq.h>

#include <msgpack.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

struct State {
    int v = 1;
    std::string type = "cell", cell;
    double time_s, slot_s, capacity_bps, target_bps, load_bps;
    std::optional<double> managed_bps;
    std::vector<uint32_t> ue;
    std::vector<uint64_t> remaining_bytes;
    std::vector<double> deadline_s, link_bps;
    MSGPACK_DEFINE_MAP(v, type, cell, time_s, slot_s, capacity_bps, target_bps, load_bps, managed_bps, ue,
                       remaining_bytes, deadline_s, link_bps)
};

struct Plan {
    std::string type, message, source;  // an `error` has a message instead of the rest
    std::vector<int> qos;
    std::vector<double> rate_bps;
    MSGPACK_DEFINE_MAP(type, message, source, qos, rate_bps)
};

// Simulated time stands still during a request, and any failure ends the run. So REQ will do here, where a
// live client needs DEALER, ids and a rule to fall back on.
class Controller {
  public:
    explicit Controller(const std::string& endpoint) : m_endpoint(endpoint) {
        const int timeout_ms = 30'000, linger_ms = 0;
        zmq_setsockopt(m_socket, ZMQ_RCVTIMEO, &timeout_ms, sizeof timeout_ms);
        zmq_setsockopt(m_socket, ZMQ_LINGER, &linger_ms, sizeof linger_ms);
        if (zmq_connect(m_socket, endpoint.c_str()) < 0) Fail(zmq_strerror(zmq_errno()));
        zmq_msg_init(&m_frame);
    }

    Controller(const Controller&) = delete;

    ~Controller() {
        zmq_msg_close(&m_frame);
        zmq_close(m_socket);
        zmq_ctx_term(m_context);
    }

    Plan Decide(const State& state) {
        msgpack::sbuffer request;
        msgpack::pack(request, state);
        if (zmq_send(m_socket, request.data(), request.size(), 0) < 0) Fail(zmq_strerror(zmq_errno()));
        if (zmq_msg_recv(&m_frame, m_socket, 0) < 0) Fail("no reply");
        const auto* reply = static_cast<const char*>(zmq_msg_data(&m_frame));
        const auto plan = msgpack::unpack(reply, zmq_msg_size(&m_frame))->as<Plan>();
        if (plan.type != "plan") Fail(plan.message);
        if (plan.source != "policy") Fail("its model failed, and a rule answered for it");
        return plan;
    }

  private:
    [[noreturn]] void Fail(const std::string& why) const {
        throw std::runtime_error(m_endpoint + ": " + why);
    }

    std::string m_endpoint;
    void* m_context = zmq_ctx_new();
    void* m_socket = zmq_socket(m_context, ZMQ_REQ);
    zmq_msg_t m_frame;
};
