"""Fast, exact speaker recognition from transcripts and spoken passphrases."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pylsaspk.core.version import __version__ as __version__

if TYPE_CHECKING:
    from pylsaspk.benchmark.runner import run_benchmark as run_benchmark
    from pylsaspk.core.errors import DataWarning as DataWarning
    from pylsaspk.core.errors import InputError as InputError
    from pylsaspk.decision.results import Decision as Decision
    from pylsaspk.decision.results import Match as Match
    from pylsaspk.decision.results import ReasonCode as ReasonCode
    from pylsaspk.evaluation.fuse_score_files import fuse as fuse
    from pylsaspk.evaluation.fuse_score_files import train_fusion as train_fusion
    from pylsaspk.evaluation.fusion import Fusion as Fusion
    from pylsaspk.evaluation.reports import compare as compare
    from pylsaspk.evaluation.reports import evaluate as evaluate
    from pylsaspk.evaluation.results import Report as Report
    from pylsaspk.features.counter import NgramCounter as NgramCounter
    from pylsaspk.files.corpus import Corpus as Corpus
    from pylsaspk.files.corpus import CorpusOptions as CorpusOptions
    from pylsaspk.files.corpus import Utterance as Utterance
    from pylsaspk.files.corpus import open_corpus as open_corpus
    from pylsaspk.files.items import read_item as read_item
    from pylsaspk.files.lists import ListOptions as ListOptions
    from pylsaspk.files.sources import Source as Source
    from pylsaspk.methods.base import Method as Method
    from pylsaspk.models.cepstra import cepstra as cepstra
    from pylsaspk.models.enroll import enroll as enroll
    from pylsaspk.models.enroll import fit_background as fit_background
    from pylsaspk.models.extract_embeddings import extract_embeddings as extract_embeddings
    from pylsaspk.models.forensic.analysis import build_forensic_report as build_forensic_report
    from pylsaspk.models.forensic.report import ForensicReport as ForensicReport
    from pylsaspk.models.link import link as link
    from pylsaspk.models.models import Models as Models
    from pylsaspk.models.models import load as load
    from pylsaspk.scoring.score import score_trials as score_trials
    from pylsaspk.scoring.shard_files import merge_shards as merge_shards

# Each name is imported on first use, so that importing the package is fast.
_MODULES = ("dtw", "metrics", "similarity", "subspace")
_MODULES_BY_NAME = {
    "Corpus": "files.corpus",
    "CorpusOptions": "files.corpus",
    "DataWarning": "core.errors",
    "Decision": "decision.results",
    "ListOptions": "files.lists",
    "Match": "decision.results",
    "Method": "methods.base",
    "ReasonCode": "decision.results",
    "Report": "evaluation.results",
    "ForensicReport": "models.forensic.report",
    "Fusion": "evaluation.fusion",
    "InputError": "core.errors",
    "Models": "models.models",
    "NgramCounter": "features.counter",
    "Source": "files.sources",
    "Utterance": "files.corpus",
    "build_forensic_report": "models.forensic.analysis",
    "cepstra": "models.cepstra",
    "compare": "evaluation.reports",
    "enroll": "models.enroll",
    "evaluate": "evaluation.reports",
    "extract_embeddings": "models.extract_embeddings",
    "fit_background": "models.enroll",
    "fuse": "evaluation.fuse_score_files",
    "link": "models.link",
    "load": "models.models",
    "merge_shards": "scoring.shard_files",
    "open_corpus": "files.corpus",
    "read_item": "files.items",
    "run_benchmark": "benchmark.runner",
    "score_trials": "scoring.score",
    "train_fusion": "evaluation.fuse_score_files",
}
__all__ = [*_MODULES, *_MODULES_BY_NAME]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name in _MODULES_BY_NAME:
        return getattr(import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
