"""The TOML file of `ebbline shape`: its options, and the tables that no option can give."""

from collections.abc import Callable
from functools import partial
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from ebbline.errors import EbblineError
from ebbline.limits import MAX_NAME_CHARS
from ebbline.quantities import Duration, Rate, Size
from ebbline.server.settings import Settings, read_settings
from ebbline.shaping.layout import Cell, Usual, parse_store
from ebbline.shaping.packets import Network
from ebbline.urls import split_url


def _parsed_by(parse: Callable[[str], object]) -> AfterValidator:
    """A check that text can be parsed. It stays text, as the command line's is."""

    def check(text: str) -> str:
        try:
            parse(text)
        except EbblineError as error:
            raise ValueError(error) from None
        return text

    return AfterValidator(check)


Addresses = list[Annotated[str, _parsed_by(partial(ip_network, strict=False))]]
Link = Annotated[str, _parsed_by(split_url)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Cell(_Table):
    name: str = Field(min_length=1, max_length=MAX_NAME_CHARS)
    capacity: Rate
    target: Rate
    addresses: Addresses = []
    ids: list[int] = []


class _Devices(_Table):
    addresses: Addresses
    size: Size | None = None
    within: Duration | None = None
    link: Rate | None = None

    @model_validator(mode="after")
    def _both(self) -> Self:
        if (self.size is None) != (self.within is None):
            raise ValueError("give both size and within, or neither")
        return self


class _Open5gs(_Table):
    smf: Link
    amf: Link | None = None
    mme: Link | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        if not (self.amf or self.mme):
            raise ValueError("give amf, mme or both: they know each device's cell")
        return self


class _Config(Settings):
    stores: list[Annotated[str, _parsed_by(parse_store)]] | None = None
    listen: str | None = None
    token_file: str | None = None
    slot: Duration | None = None
    cells: list[_Cell] | None = None
    devices: list[_Devices] | None = None
    open5gs: _Open5gs | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        for key in ("handset_policy", "subscribe", "publish"):
            if getattr(self, key) is not None:
                raise ValueError(f"{key} is a setting of `ebbline serve` alone")
        if self.open5gs is None and any(cell.ids for cell in self.cells or ()):
            raise ValueError("a cell has ids, but there is no [open5gs] table to say who is in it")
        return self


class Config:
    """What a file gives. `options` has the defaults for the command line."""

    def __init__(self, path: Path | None = None) -> None:
        self.options: dict[str, Any] = {} if path is None else read_settings(path, _Config)
        if path and "token_file" in self.options:
            self.options["token_file"] = str(path.absolute().parent / self.options["token_file"])
        self.cells = [
            Cell(cell["name"], cell["capacity"], cell["target"], _networks(cell), cell["ids"])
            for cell in self.options.pop("cells", ())
        ]
        self.usual = [
            (network, Usual(devices.get("size"), devices.get("within"), devices.get("link")))
            for devices in self.options.pop("devices", ())
            for network in _networks(devices)
        ]
        self.open5gs = {name: split_url(url) for name, url in self.options.pop("open5gs", {}).items()}


def _networks(table: dict[str, Any]) -> list[Network]:
    return [ip_network(text, strict=False) for text in table["addresses"]]
