"""One step back from the deadline, for the trainer's arrays and a device's single numbers alike.

A table's rows may be many slots apart, so a step between two is taken in one of three *manners*: *waiting*
for Wi-Fi, taking Wi-Fi or else cellular *on the spot*, and *rushing* on the faster link. The formulas use
arithmetic alone, or are given the `least` of two to use.
"""

from collections.abc import Callable
from typing import Any

from ebbline.handset.table import Costs

Least = Callable[[Any, Any], Any]


def rates(
    cellular_bps: Any, wifi_bps: Any, usable_bps: float, seen: tuple[Any, Any]
) -> list[tuple[Any, Any]]:
    """For each manner, the rates at which it sends over Wi-Fi and cellular, having `seen` those two links."""
    seen_cellular_bps, seen_wifi_bps = seen
    on_spot = seen_wifi_bps >= usable_bps
    rushing = (seen_wifi_bps > 0) & (seen_wifi_bps >= seen_cellular_bps)
    cellular_bps = cellular_bps * (seen_cellular_bps > 0)
    return [
        (wifi_bps * (seen_wifi_bps > 0), cellular_bps * 0.0),
        (wifi_bps * on_spot, cellular_bps * (1 - on_spot)),
        (wifi_bps * rushing, cellular_bps * (1 - rushing)),
    ]


def price(costs: Costs, wifi_bytes: Any, cellular_bytes: Any) -> Any:
    """The mean price of a byte in a step that could send these amounts."""
    return (costs.wifi * wifi_bytes + costs.cellular * cellular_bytes) / (wifi_bytes + cellular_bytes + 1e-9)


def target(
    size_bytes: Any, step_bytes: Any, byte_price: Any, to_come: Callable[[Any], Any], least: Least
) -> Any:
    """What a step costs, and what is then `to_come` for the bytes that it leaves."""
    sent_bytes = least(size_bytes, step_bytes)
    return byte_price * sent_bytes + to_come(size_bytes - sent_bytes)


def hold_and_spend(wait: Any, spot: Any, rush: Any, has_wifi: bool, least: Least) -> tuple[Any, Any]:
    """The two actions' values from the manners'. On the spot holds back where there is Wi-Fi, and spends where not."""
    return (least(wait, spot), rush) if has_wifi else (wait, least(spot, rush))
