"""Migration of model files at load: format 1 to format 2, and format 2 to the current record."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pylsaspk.core.arrays import Array, Ragged
from pylsaspk.core.batch import Batch, State, unflatten
from pylsaspk.core.utterances import Kind
from pylsaspk.methods.base import MethodConfig
from pylsaspk.methods.cohort import Cohort
from pylsaspk.methods.sum_rule import SumRule
from pylsaspk.methods.table import get_stored_classes
from pylsaspk.quality import audio_measures, measures
from pylsaspk.quality.gate import MIN_LENGTH

type _Record = dict[str, Any]

#: Format 1 named each class by its Python name.
_FORMAT_1_CLASSES = {
    "Aann": "aann-networks",
    "AlignedSvd": "aligned-svd",
    "Bigram": "bigram",
    "Cepstra": "cepstra",
    "ChosenWords": "chosen-words",
    "Cohort": "cohort",
    "Dtw": "dtw",
    "Gmm": "gmm-ubm",
    "Idiolect": "idiolect-cosine",
    "Lsa": "lsa",
    "Rivals": "cohort",
    "SumRule": "sum-rule",
    "Svd": "svd",
    "Vectors": "vectors",
    "WhitenedDtw": "whitened-dtw",
    "Wording": "idiolect-ngrams",
}
#: Format 2 stored these internal classes by their fields. They load as dicts.
_FORMAT_2_RECORDS = (
    "calibration findings gate group likelihood normalisation panel recipe reference scale system "
    "tail typicality"
)
_QUALITY_KEYS = {"span": "duration", "clarity": "band_audibility", "sketch": "coarse_mfcc"}
#: By stored class name: the keys of its state, models and tests that format 3 renamed.
_RENAMED_KEYS = {
    "cohort": {
        "sampled": "background_indices",
        "members": "cohort_models",
        "probes": "cohort_tests",
        "member": "background_index",
        "owner": "background_index",
        "deviation": "std",
        "spare": "next_best_score",
    },
    "chosen-words": {"heard": "has_words"},
}


def migrate_record(manifest: Mapping[str, Any], arrays: Sequence[Array]) -> _Record:
    """Return the contents of a file of format 1 or 2 as `serialization` expects them."""
    if manifest["version"] == 1:
        tree = _unflatten_format_1(manifest["arrays"], arrays)
        return _migrate_format_2(_migrate_format_1(manifest["description"], tree))
    classes = get_stored_classes() | dict.fromkeys(_FORMAT_2_RECORDS.split(), dict)
    return _migrate_format_2(unflatten(manifest["contents"], arrays, classes))


def _migrate_format_2(stages: _Record) -> _Record:
    """Stored thresholds are dropped, and estimated again when they are needed."""
    system, form, calibration = stages["system"], stages["form"], stages["calibration"]
    recipe, enrolled, kind = system["recipe"], system["enrolled"], Kind(form["kind"])
    config, steps, error = recipe["method"], recipe["normalisation"], system["fault"]
    for step in steps:
        config = Cohort(config, step["norm"], step["top"])
    fitted_names = enrolled["names"][: 0 if error else system["founders"]]
    # An empty vocabulary means that the stored word keys are of other units than a test's.
    has_words = len(stages["gate"]["vocabulary"]) > 0 or bool(error)
    speakers = _migrate_speakers(enrolled, kind, has_words)
    background = system["background"] and _migrate_speakers(system["background"], kind, has_words)
    cohorts = [step["cohort"] and _migrate_speakers(step["cohort"], kind, True) for step in steps]
    return {
        "method_name": recipe["name"],
        "options": {{"rivals": "cohort_top_k"}.get(k, k): v for k, v in recipe["options"].items()},
        "config": config,
        "input": tuple(form[key] for key in ("kind", "rate", "dimension", "dtype")),
        "state": None if error else _migrate_arrays(config, system["state"]),
        "error": error,
        "background": background or (fitted_names if enrolled["names"] else speakers),
        "is_enrollment_set": background is None,
        "cohorts": cohorts[::-1],
        "fitted_names": fitted_names,
        # The names outside the stored sample are unknown.
        "streamed_name_digests": np.empty(0, np.uint64) if system["sampled"] else None,
        "speakers": speakers if enrolled["names"] else None,
        "models": system["models"] if error else _migrate_arrays(config, system["models"]),
        "enrollment_statistics": Batch(**_rename_keys(stages["gate"]["usual"], _QUALITY_KEYS)),
        "development_scores": (calibration["impostor_scores"], not calibration["decides"])
        if calibration and len(calibration["impostor_scores"])
        else None,
    }


def _migrate_speakers(group: _Record, kind: Kind, has_words: bool) -> _Record:
    count, quality = len(group["quality"]), _rename_keys(group["quality"], _QUALITY_KEYS)
    columns = measures.make_default_columns(count)
    kept_names = columns.keys() & quality.keys() - set(() if has_words else measures.WORD_COLUMNS)
    columns |= {name: quality[name] for name in kept_names}
    columns["is_identifying"] = measures.is_identifying(kind, quality["length"])
    # The ids were sorted, so only that of a speaker's single utterance is known to match its row.
    counts = np.diff(group["offsets"])
    columns["has_id"] = (counts == 1).repeat(counts)
    keys = {"people": "speaker_ids", "ids": "utterance_ids"}
    return _rename_keys(group, keys) | {"quality": Batch(**columns)}


def _migrate_arrays(config: MethodConfig, node: Any) -> Any:
    """Rename the keys in the state, the models or the tests of `config`."""
    name = {cls: name for name, cls in get_stored_classes().items()}[type(config)]
    children = _rename_keys(node, _RENAMED_KEYS.get(name, {}))
    child_configs: dict[str, Any] = {"inner": getattr(config, "inner", None)}
    if isinstance(config, Cohort):
        child_configs |= {"cohort_models": config.inner, "cohort_tests": config, "cohort": config}
    elif isinstance(config, SumRule):
        child_configs = {str(index): part for index, part in enumerate(config.parts)}
    for key, child_config in child_configs.items():
        if child_config is not None and key in children:
            children[key] = _migrate_arrays(child_config, children[key])
    return Batch(**children) if isinstance(node, Batch) else children


def _rename_keys(node: Batch | State, new_keys: Mapping[str, str]) -> _Record:
    children = node.columns if isinstance(node, Batch) else node
    return {new_keys.get(key, key): child for key, child in children.items()}


def _migrate_format_1(description: _Record, tree: Any) -> _Record:
    form, models = description["intake"], tree["models"]
    kind = Kind(form["kind"])
    coarse_dimension = {
        Kind.AUDIO: audio_measures.CEPSTRUM_COUNT,
        Kind.FEATURES: form["dimension"],
    }.get(kind, 0)
    background = _migrate_format_1_background(description["background"], tree, coarse_dimension)
    names, ids = _split_names_and_ids(description["speakers"])
    count = len(background["names"])
    # Only the speakers who served as the background have their utterances in the file.
    is_enrollment_set = description["background_stands_in"] and background["names"] == names[:count]
    fitted_count = count if is_enrollment_set else 0
    offsets = np.pad(
        background["offsets"][: fitted_count + 1], (0, len(names) - fitted_count), "edge"
    )
    enrolled = {
        key: background[key].take(np.arange(offsets[-1])) for key in ("features", "quality")
    }
    options = {name: _decode_option(value) for name, value in description["options"].items()}
    method = _decode_option(description["settings"]["inner"])
    if method.fits_enrolled:
        fitted_count = sum(name in description["remembered"] for name in names)
    # A claim required twice the fraction of the median length that a score does.
    statistics = Batch(
        length=models["min_claim_length"][:, 0] / (2 * MIN_LENGTH[kind][0] or 1.0),
        clarity=np.full(len(names), np.nan, np.float32),
        words=models["new_words"],
    )
    # The stored words are in the default units, whatever the method's are.
    vocabulary = tree["state"]["words"][: None if options.get("units", "auto") == "auto" else 0]
    return {
        "form": form,
        "gate": {"vocabulary": vocabulary, "usual": statistics},
        "calibration": {
            "impostor_scores": tree.get("impostor_scores", ()),
            "decides": description["calibrated"],
        },
        "system": {
            "recipe": {
                "name": description["method"],
                "options": options,
                "method": method,
                "normalisation": (),
            },
            "state": _add_cohort_indices(tree["state"]["inner"], count),
            "background": None if is_enrollment_set else background,
            "enrolled": enrolled
            | {"names": names, "people": names, "ids": ids, "offsets": offsets},
            "models": _drop_threshold_offsets(models["inner"]),
            "founders": fitted_count,
            "fault": "",
            "sampled": False,
        },
    }


def _unflatten_format_1(node: Any, arrays: Sequence[Array]) -> Any:
    if isinstance(node, int):
        return arrays[node]
    ((tag, children),) = node.items()
    if tag == "ragged":
        return Ragged(*(arrays[index] for index in children))
    values = {name: _unflatten_format_1(child, arrays) for name, child in children.items()}
    return Batch(**values) if tag == "batch" else values


def _decode_option(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_decode_option, value))
    if not isinstance(value, dict):
        return value
    fields = _rename_keys(value, {"wording": "counting"})
    type_name, classes = fields.pop("type"), get_stored_classes()
    classes |= {cls.__name__: cls for cls in classes.values()}  # This covers a user's methods.
    if type_name in ("Bigram", "Lsa"):
        fields["fold_variants"] = False
    cls = classes[_FORMAT_1_CLASSES.get(type_name) or type_name]
    return cls(**{name: _decode_option(field) for name, field in fields.items()})


def _split_names_and_ids(entries: Any) -> tuple[tuple[str, ...], tuple[tuple[str, ...], ...]]:
    return tuple(str(name) for name, _ in entries), tuple(tuple(ids) for _, ids in entries)


def _migrate_format_1_background(entries: Any, tree: Any, coarse_dimension: int) -> _Record:
    names, ids = _split_names_and_ids(entries)
    features, stored = tree["background"]["0"], tree["background"]["1"]
    words = stored["words"]
    quality = measures.make_default_columns(len(features), coarse_dimension) | {
        "length": stored["length"],
        "band_audibility": np.full(len(features), np.nan, np.float32),
        "words": words,
        "word_counts": Ragged(np.ones(len(words.values), np.int32), words.offsets),
        # The content is not stored, so the id identifies an utterance.
        "digest": measures.hash_strings(id_ for row in ids for id_ in row).byteswap(),
    }
    if "frames" in features.columns:  # These can identify the phrase, but not the channel.
        rows = [measures.subsample_frames(x[:, :coarse_dimension]) for x in features["frames"]]
        padding = (0, 0), (0, coarse_dimension - rows[0].shape[1])
        quality["coarse_mfcc"] = Ragged.from_rows([np.pad(row, padding) for row in rows])
    arrays = {
        "features": features,
        "quality": Batch(**quality),
        "offsets": tree["background_offsets"],
    }
    return {"names": names, "people": names, "ids": ids, **arrays}


def _add_cohort_indices(state: State, speaker_count: int) -> State:
    """Record in each cohort which background speakers it holds: all of them, or none."""
    children = {
        key: _add_cohort_indices(child, speaker_count) if isinstance(child, dict) else child
        for key, child in state.items()
        if key != "usual_nearness"
    }
    if "inner" in children and children.keys() & {"members", "probes"}:
        is_background = len(children.get("members", range(speaker_count))) == speaker_count and (
            "probes" not in children or children["probes"]["owner"].min() >= 0
        )
        children.setdefault("sampled", np.arange(speaker_count * is_background))
    return children


def _drop_threshold_offsets(models: Batch) -> Batch:
    columns = models.drop_columns("head_start").columns.items()
    return Batch(
        **{k: _drop_threshold_offsets(v) if isinstance(v, Batch) else v for k, v in columns}
    )
