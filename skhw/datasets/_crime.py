"""Communities and Crime: two delimited text files."""

import io
from dataclasses import dataclass
from itertools import dropwhile

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from ._files import DataHome, Source, decode_lines, normalize_name


@dataclass(frozen=True, kw_only=True)
class CrimeSource(Source):
    n_train: int
    n_test: int
    target_name: str
    feature_names: list[str]


SOURCE = CrimeSource(
    mirrors=(
        "https://raw.githubusercontent.com/DinoBektesevic/CSE546_HW/"
        "e73c053af759608b9a1b6c76f4032f3e617578b5/HW2/HW2_code_solutions/data/",
        "https://raw.githubusercontent.com/bobbydyr/CSE546-Machine-Learning/"
        "c3f7e487b60506acfa7886d7cc64dfa61550ee4b/hw2/code/",
    ),
    sha256={
        "crime-train.txt": "0031916ffc28d8581d8a359d395d70ef038a30dfa5ab3c8448adeae8a584d63d",
        "crime-test.txt": "50ab4aab6768938e8ac59e27dbd77d8ad40363b1dd24ffbed21dbd21f1846827",
    },
    n_train=1595,
    n_test=399,
    target_name="ViolentCrimesPerPop",
    feature_names="""
    population householdsize agePct12t21 agePct12t29 agePct16t24 agePct65up numbUrban pctUrban medIncome pctWWage
    pctWFarmSelf pctWInvInc pctWSocSec pctWPubAsst pctWRetire medFamInc perCapInc whitePerCap blackPerCap
    indianPerCap AsianPerCap HispPerCap NumUnderPov PctPopUnderPov PctLess9thGrade PctNotHSGrad PctBSorMore
    PctUnemployed PctEmploy PctEmplManu PctEmplProfServ PctOccupManu PctOccupMgmtProf MalePctDivorce MalePctNevMarr
    FemalePctDiv TotalPctDiv PersPerFam PctFam2Par PctKids2Par PctYoungKids2Par PctTeen2Par PctWorkMomYoungKids
    PctWorkMom NumIlleg PctIlleg NumImmig PctImmigRecent PctImmigRec5 PctImmigRec8 PctImmigRec10 PctRecentImmig
    PctRecImmig5 PctRecImmig8 PctRecImmig10 PctSpeakEnglOnly PctNotSpeakEnglWell PctLargHouseFam PctLargHouseOccup
    PersPerOccupHous PersPerOwnOccHous PersPerRentOccHous PctPersOwnOccup PctPersDenseHous PctHousLess3BR MedNumBR
    HousVacant PctHousOccup PctHousOwnOcc PctVacantBoarded PctVacMore6Mos MedYrHousBuilt PctHousNoPhone
    PctWOFullPlumb OwnOccLowQuart OwnOccMedVal OwnOccHiQuart RentLowQ RentMedian RentHighQ MedRent MedRentPctHousInc
    MedOwnCostPctInc MedOwnCostPctIncNoMtg NumInShelters NumStreet PctForeignBorn PctBornSameState PctSameHouse85
    PctSameCity85 PctSameState85 LandArea PopDens PctUsePubTrans LemasPctOfficDrugUn
    """.split(),  # noqa: SIM905
)


def fetch_crime(*, data_home: DataHome = None) -> Bunch:
    """Load the rate of violent crime in 1,994 US communities, with 95 standardised features.

    Parameters
    ----------
    data_home : str or path, default=None
        Directory of the files. None means ``SKHW_DATA``, or else ``skhw`` in scikit-learn's data home.

    Returns
    -------
    data : Bunch
        ``X_train`` (1595, 95) and ``X_test`` (399, 95) are DataFrames, ``y_train`` (1595,) and
        ``y_test`` (399,) are Series, and ``feature_names`` (95,) is an array of str.

    Raises
    ------
    OSError
        If a file is missing and cannot be downloaded.
    ValueError
        If a file in the directory is truncated or is not the expected table.

    Examples
    --------
    >>> from skhw.datasets import fetch_crime
    >>> fetch_crime().X_train.shape  # doctest: +SKIP
    (1595, 95)
    """
    train = SOURCE.read_file("crime-train.txt", data_home, parse_table, SOURCE.n_train)
    test = SOURCE.read_file("crime-test.txt", data_home, parse_table, SOURCE.n_test)
    y_train = train.pop(SOURCE.target_name)
    y_test = test.pop(SOURCE.target_name)
    names = train.columns.to_numpy(dtype=object, copy=True)
    return Bunch(X_train=train, y_train=y_train, X_test=test, y_test=y_test, feature_names=names)


def parse_table(raw: bytes, n_rows: int) -> pd.DataFrame:
    normalized_target = normalize_name(SOURCE.target_name)
    # Skip any title lines before the header.
    lines = list(dropwhile(lambda line: normalized_target not in normalize_name(line), decode_lines(raw)))
    if not lines:
        raise ValueError(f"it has no header with the column {SOURCE.target_name}")
    # With header=None a row longer than the header is an error, not an index column and a shifted table.
    options = {"sep": None, "engine": "python", "header": None, "dtype": str, "na_filter": False}
    cells = pd.read_csv(io.StringIO("\n".join(lines)), **options).fillna("")
    names = [SOURCE.target_name, *SOURCE.feature_names]
    header = cells.iloc[0].map(normalize_name).tolist()
    cells = cells.iloc[1:, [find_column_index(name, header) for name in names]]
    has_digits = [any(map(str.isdigit, "".join(row))) for row in cells.to_numpy()]
    cells = cells.loc[has_digits]  # drops empty rows, and rows of units or comments
    if len(cells) != n_rows:
        raise ValueError(f"expected {n_rows} rows under the header, found {len(cells)}")
    values = cells.apply(parse_numbers).to_numpy(float)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(
            f"row {row + 1} has {cells.iat[row, column]!r} for {names[column]}, not a number such as -0.45"
        )
    return pd.DataFrame(values, columns=names)


def parse_numbers(cells: pd.Series) -> pd.Series:
    """Parse each cell, with NaN for invalid text. All values are below 1,000, so a comma is a decimal separator."""
    text = cells.str.normalize("NFKC")
    text = text.str.translate(str.maketrans(",−", ".-"))
    return pd.to_numeric(text.str.strip(), errors="coerce")


def find_column_index(name: str, header: list[str]) -> int:
    normalized_name = normalize_name(name)
    count = header.count(normalized_name)
    if count != 1:
        raise ValueError(f"its header {'repeats the' if count else 'has no'} column {name}")
    return header.index(normalized_name)
