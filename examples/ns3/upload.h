// One TCP connection from a UE to the server: a sender that keeps to a rate, and a receiver that counts.
#pragma once

#include <ns3/internet-module.h>

#include <algorithm>
#include <cmath>

#include "network.h"

class Upload {
  public:
    // Like `ebbline send`, it writes this much time's worth at once, in whole segments.
    static constexpr double BLOCK_S = 0.02;

    // Every byte that arrives is also added to `meter_bytes`.
    Upload(const Network& network, uint32_t ue, uint16_t port, uint64_t size_bytes, Time due,
           uint64_t& meter_bytes)
        : due(due), m_size_bytes(size_bytes), m_meter_bytes(meter_bytes) {
        m_listener = Socket::CreateSocket(network.server, TcpSocketFactory::GetTypeId());
        m_listener->Bind(InetSocketAddress(Ipv4Address::GetAny(), port));
        m_listener->Listen();
        m_listener->SetAcceptCallback(MakeNullCallback<bool, Ptr<Socket>, const Address&>(),
                                      MakeCallback(&Upload::Accept, this));
        m_sender = Socket::CreateSocket(network.ues.Get(ue), TcpSocketFactory::GetTypeId());
        m_sender->Connect(InetSocketAddress(network.address, port));
    }

    Upload(const Upload&) = delete;

    // What the application has yet to hand to TCP. Bytes in the socket's buffer are past holding back.
    uint64_t RemainingBytes() const { return m_size_bytes - m_written_bytes; }

    // Write at `rate_bps` for one slot. What is left of an earlier grant lapses.
    void Pace(double rate_bps, double slot_s) {
        m_timer.Cancel();
        m_earned_bytes = m_written_bytes;
        const uint64_t bytes = std::min<double>(rate_bps * slot_s / 8 + 1e-3, RemainingBytes());
        m_granted_bytes = m_written_bytes + bytes;
        if (!bytes) return;
        m_block_bytes = std::ceil(rate_bps / 8 * BLOCK_S / SEGMENT_BYTES) * SEGMENT_BYTES;
        m_gap_s = bytes * 8 / rate_bps / std::ceil(1.0 * bytes / m_block_bytes);
        m_timer = Simulator::Schedule(Seconds(m_phase * m_gap_s), &Upload::Write, this);
    }

    const Time due;
    uint64_t received_bytes = 0, in_time_bytes = 0;
    Time last_byte;

  private:
    void Write() {
        m_earned_bytes = std::min(m_earned_bytes + m_block_bytes, m_granted_bytes);
        const uint64_t room_bytes = m_sender->GetTxAvailable() / SEGMENT_BYTES * SEGMENT_BYTES;
        if (const uint64_t bytes = std::min(m_earned_bytes - m_written_bytes, room_bytes)) {
            if (m_sender->Send(Create<Packet>(bytes)) < 0) throw std::runtime_error("a connection was lost");
            m_written_bytes += bytes;
        }
        if (m_written_bytes < m_granted_bytes)
            m_timer = Simulator::Schedule(Seconds(m_gap_s), &Upload::Write, this);
    }

    void Accept(Ptr<Socket> socket, const Address&) {
        socket->SetRecvCallback(MakeCallback(&Upload::Receive, this));
    }

    void Receive(Ptr<Socket> socket) {
        while (const Ptr<Packet> packet = socket->Recv()) {
            if (!packet->GetSize()) return;  // the stream's end
            received_bytes += packet->GetSize();
            m_meter_bytes += packet->GetSize();
            last_byte = Simulator::Now();
            if (last_byte <= due) in_time_bytes = received_bytes;
        }
        if (received_bytes == m_size_bytes) {
            m_sender->Close();
            m_listener->Close();
            socket->Close();
        }
    }

    const uint64_t m_size_bytes;
    uint64_t& m_meter_bytes;
    uint64_t m_written_bytes = 0, m_earned_bytes = 0, m_granted_bytes = 0, m_block_bytes = 0;
    double m_gap_s = 0;
    const double m_phase = CreateObject<UniformRandomVariable>()->GetValue();  // devices are not in step
    Ptr<Socket> m_sender, m_listener;
    EventId m_timer;
};
