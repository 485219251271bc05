// UEs --LTE-- eNB -- core network --backhaul-- server
#pragma once

#include <ns3/core-module.h>
#include <ns3/internet-module.h>
#include <ns3/lte-module.h>
#include <ns3/mobility-module.h>
#include <ns3/point-to-point-module.h>

using namespace ns3;

constexpr uint32_t SEGMENT_BYTES = 1400;
constexpr uint32_t HEADER_BYTES = 54;  // TCP with timestamps, IP and PPP
constexpr uint32_t MAX_UES = 79;       // each needs a slot of its own in the sounding period
constexpr double RADIUS_M = 250;
constexpr double QUEUE_S = 0.1;

struct Network {
    NodeContainer ues;
    Ptr<Node> server = CreateObject<Node>();
    Ipv4Address address;
    Ptr<LteHelper> lte = CreateObject<LteHelper>();
};

// The command line can override each, as in --ns3::LteEnbNetDevice::DlBandwidth=100.
inline void SetDefaults() {
    Config::SetDefault("ns3::TcpL4Protocol::SocketType", TypeIdValue(TcpNewReno::GetTypeId()));
    Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(SEGMENT_BYTES));
    Config::SetDefault("ns3::TcpSocketBase::MaxSegLifetime", DoubleValue(1));
    Config::SetDefault("ns3::LteEnbPhy::TxPower", DoubleValue(46));
    Config::SetDefault("ns3::LteUePhy::TxPower", DoubleValue(23));
    Config::SetDefault("ns3::LteEnbNetDevice::UlBandwidth", UintegerValue(100));
    Config::SetDefault("ns3::LteRlcUm::MaxTxBufferSize", UintegerValue(1 << 20));
    Config::SetDefault("ns3::LteEnbRrc::SrsPeriodicity", UintegerValue(80));

    // The downlink carries only acknowledgements, to UEs that stand still. These save two thirds of a run.
    Config::SetDefault("ns3::LteEnbNetDevice::DlBandwidth", UintegerValue(6));
    Config::SetDefault("ns3::LteUePhy::DownlinkCqiPeriodicity", TimeValue(MilliSeconds(80)));
    Config::SetDefault("ns3::LteUePhy::EnableRlfDetection", BooleanValue(false));
    Config::SetDefault("ns3::LteSpectrumPhy::CtrlErrorModelEnabled", BooleanValue(false));
}

// The radio has room to spare, and the backhaul holds the cell to `capacity_bps` of payload.
inline Network BuildNetwork(uint32_t ues, double capacity_bps) {
    if (ues > MAX_UES) throw std::runtime_error("the limit is " + std::to_string(MAX_UES) + " UEs");
    Network network;
    const auto epc = CreateObject<PointToPointEpcHelper>();
    network.lte->SetEpcHelper(epc);

    InternetStackHelper internet;
    internet.SetIpv6StackInstall(false);
    internet.Install(network.server);
    const double packets_per_s = capacity_bps / 8 / SEGMENT_BYTES;
    PointToPointHelper backhaul;
    backhaul.SetDeviceAttribute("DataRate",
                                DataRateValue(packets_per_s * (SEGMENT_BYTES + HEADER_BYTES) * 8));
    backhaul.SetChannelAttribute("Delay", TimeValue(MilliSeconds(5)));
    backhaul.SetQueue("ns3::DropTailQueue", "MaxSize",
                      QueueSizeValue(QueueSize(PACKETS, std::ceil(packets_per_s * QUEUE_S))));
    backhaul.DisableFlowControl();  // which leaves that queue as the only one
    const auto ends =
        Ipv4AddressHelper("1.0.0.0", "255.0.0.0").Assign(backhaul.Install(epc->GetPgwNode(), network.server));
    network.address = ends.GetAddress(1);
    const auto route = [](Ptr<Node> node, Ipv4Address gateway) {
        Ipv4StaticRoutingHelper().GetStaticRouting(node->GetObject<Ipv4>())->SetDefaultRoute(gateway, 1);
    };
    route(network.server, ends.GetAddress(0));

    const NodeContainer enb(1);
    network.ues.Create(ues);
    MobilityHelper mobility;
    mobility.Install(enb);
    enb.Get(0)->GetObject<MobilityModel>()->SetPosition({0, 0, 30});
    mobility.SetPositionAllocator("ns3::UniformDiscPositionAllocator", "rho", DoubleValue(RADIUS_M));
    mobility.Install(network.ues);

    const auto station = network.lte->InstallEnbDevice(enb).Get(0);
    const auto modems = network.lte->InstallUeDevice(network.ues);
    internet.Install(network.ues);
    epc->AssignUeIpv4Address(modems);
    for (uint32_t ue = 0; ue < ues; ue++) route(network.ues.Get(ue), epc->GetUeDefaultGatewayAddress());
    network.lte->Attach(modems, station);
    return network;
}
