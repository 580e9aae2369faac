"""Small published data sets, for examples and tests."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from nestlap.graphs import Graph, as_graph

__all__ = [
    "airquality",
    "bcg",
    "cbpp",
    "co2",
    "discoveries",
    "epil",
    "kidney",
    "lung",
    "nc_sids",
    "salamanders",
    "sleepstudy",
    "toenail",
    "wine",
]


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table and where it comes from."""

    data: pd.DataFrame
    credit: str


@dataclass(frozen=True, eq=False)
class Map(Dataset):
    """A table of regions, with their neighbours."""

    graph: Graph


def nc_sids() -> Map:
    """Sudden infant deaths in the 100 counties of North Carolina, 1974 to 1978.

    `data` has `county`, `deaths`, `births`, `nonwhite` (the share of births) and `expected` (deaths
    at the state's overall rate). `graph` is labelled by county.
    """
    data = _read("nc_sids")
    data["nonwhite"] = data.pop("nonwhite_births") / data.births
    data["expected"] = data.births * data.deaths.sum() / data.births.sum()
    credit = "Cressie (1993) and Cressie and Read (1985), through the R package spData (CC0)"
    return Map(data, credit, as_graph(_read("nc_sids_edges")))


def cbpp() -> Dataset:
    """The `incidence` of pleuropneumonia among `size` cattle, by `herd` and `period`."""
    return Dataset(_read("cbpp"), "Lesnoff et al. (2004), through the R package lme4")


def discoveries() -> Dataset:
    """The `count` of great inventions and discoveries in each `year` from 1860 to 1959."""
    return Dataset(_read("discoveries"), "The World Almanac (1975), through R")


def epil() -> Dataset:
    """Seizure counts `y` by `subject` and `period`, with `trt`, `base`, `age` and `V4`.

    `base` is the count before treatment, and `V4` marks the fourth visit.
    """
    return Dataset(_read("epil"), "Thall and Vail (1990), through the R package MASS")


def salamanders() -> Dataset:
    """The `count` of salamanders by stream `site` and species `spp`, with `mined` and `cover`."""
    return Dataset(_read("salamanders"), "Price et al. (2016), through the R package glmmTMB")


def sleepstudy() -> Dataset:
    """Each `Subject`'s mean `Reaction` time in milliseconds over `Days` of restricted sleep."""
    return Dataset(_read("sleepstudy"), "Belenky et al. (2003), through the R package lme4")


def toenail() -> Dataset:
    """Whether a `patient`'s infection was `severe`, by `time` in months and `terbinafine`."""
    return Dataset(_read("toenail"), "De Backer et al. (1998), through the R package lme4")


def bcg() -> Dataset:
    """Each `trial` of the BCG vaccine: its log risk ratio `log_rr`, with standard error `se`.

    `latitude` is centred, in tens of degrees.
    """
    return Dataset(_read("bcg"), "Colditz et al. (1994), through the R package metadat")


def kidney() -> Dataset:
    """The `days` until each `patient`'s catheter was `infected` or removed, twice each.

    `age` is centred, in decades, and `female` is 0 or 1.
    """
    return Dataset(
        _read("kidney"), "McGilchrist and Aisbett (1991), through the R package survival"
    )


def lung() -> Dataset:
    """The `days` for which patients with lung cancer were followed, and whether they were `dead`.

    `age` is centred, in decades, `female` is 0 or 1, and `inst` is the institution.
    """
    return Dataset(_read("lung"), "Loprinzi et al. (1994), through the R package survival")


def wine() -> Dataset:
    """Each `judge`'s `rating` of bitterness from 1 to 5, by `warm` pressing and skin `contact`."""
    return Dataset(_read("wine"), "Randall (1989), through the R package ordinal")


def airquality() -> Dataset:
    """New York's `ozone` (parts per billion) on 111 days of 1973, with the weather.

    `sun` is in langleys, `wind` in miles an hour and `temperature` in degrees Fahrenheit.
    """
    credit = "New York State Department of Conservation and the National Weather Service, through R"
    return Dataset(_read("airquality"), credit)


def co2() -> Dataset:
    """The mean `co2` at Mauna Loa, in parts per million, in each `month` from 1986 to 2001."""
    data = _read("co2").astype({"month": "datetime64[s]"})
    return Dataset(data, "Keeling and Whorf (2004), through statsmodels (public domain)")


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name(f"{name}.csv"))
