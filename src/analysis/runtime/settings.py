"""These are the types that study files and notebook parameters are written in."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

_BUILD_SPELLINGS = {
    spelling: build
    for build, spellings in {
        "NCBI36": ("ncbi36", "hg18", "b36", "36"),
        "GRCh37": ("grch37", "hg19", "b37", "37"),
        "GRCh38": ("grch38", "hg38", "b38", "38"),
    }.items()
    for spelling in spellings
}


class Settings(BaseModel):
    """This is a section of the study file, which refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def canonical_build(text: str) -> str:
    """`hg19` and `GRCh37` are one build; a name that we do not know, such as a mouse build, stands for itself."""
    return _BUILD_SPELLINGS.get(text.strip().lower(), text.strip())


def _beside_study_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("base", Path()) / path.expanduser()


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


InputPath = Annotated[Path, AfterValidator(_beside_study_file)]
Build = Annotated[str, AfterValidator(canonical_build)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[list[Name], BeforeValidator(_listed)]
type OneOrMore[Value] = Annotated[list[Value], Field(min_length=1)]
Kind = Literal["binary", "quantitative"]

Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
UpToOne = Annotated[float, Field(gt=0, le=1)]
Percent = Annotated[float, Field(gt=0, lt=100)]


class ChainFile(Settings):
    """A UCSC or Ensembl chain file leads from one build to another."""

    file: InputPath
    source: Build = Field(alias="from")
    target: Build = Field(alias="to")
