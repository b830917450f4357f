"""Training and applying a fusion rule on score files, which are joined by trial id."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pylsaspk.core.arrays import Floats
from pylsaspk.core.atomic_write import require_writable
from pylsaspk.core.errors import InputError, require_choice, warn_user
from pylsaspk.evaluation.attributes import Attributes, iter_attribute_files
from pylsaspk.evaluation.fusion import RULES, Fusion, Rule
from pylsaspk.evaluation.trial_index import (
    Column,
    JoinedScores,
    TrialIndex,
    TrialSource,
    index_labeled_trials,
    require_score_sources,
)
from pylsaspk.files.column_layout import Label
from pylsaspk.files.dataframes import iter_paths
from pylsaspk.files.lists import DEFAULT_OPTIONS, FileName, ListOptions, ListSource, add_side_suffix
from pylsaspk.files.output_format import NIST_NAME_BY_ROLE, OutputFormat, validate_output_format
from pylsaspk.files.table_writer import SCORE_HEADER, TableSchema, write_table


def train_fusion(
    scores: Sequence[TrialSource],
    key: TrialSource | None = None,
    *,
    rule: Rule | None = None,
    p_target: float = 0.5,
    quality: str | Sequence[str] = (),
    attributes: ListSource | Sequence[ListSource] = (),
    options: ListOptions = DEFAULT_OPTIONS,
    key_options: ListOptions = DEFAULT_OPTIONS,
) -> Fusion:
    r"""Train a fusion rule on the development scores of one or more systems.

    Args:
        scores: A score file, DataFrame or array for each system.
        key: The labeled trials. If None, labels come from the first score file.
        rule: One of the rules of `Fusion.train`. The default is "logistic" if `key` or `quality`
            is given, and otherwise "sum".
        p_target: The target prior at which the logistic rule fits best.
        quality: Quality measures of the models and tests, such as duration. Each is a column of
            the first score file or of `attributes`, or a file of ``id value`` lines.
        attributes: Tables with a header and a column of model, test or speaker ids.
        options: How to read the score files.
        key_options: How to read the key. Its encoding also applies to `quality` and `attributes`.

    Returns:
        The trained rule, which records the name and value range of each input.

    Raises:
        InputError: If a file is malformed, a system lacks a trial, or the rule needs labels and
            there are none.

    Examples:
        >>> import pylsaspk
        >>> from pathlib import Path
        >>> _ = Path("first.scores").write_text("ann u1 2.0\nann u2 0.0\n")
        >>> _ = Path("second.scores").write_text("ann u2 10.0\nann u1 30.0\n")
        >>> print(pylsaspk.train_fusion(["first.scores", "second.scores"]))
        weights 1, 0.1; offset -3
    """
    rule = rule or ("sum" if key is None and not quality else "logistic")
    require_choice("rule", rule, RULES)
    require_score_sources(scores)
    measures = Attributes(quality, attributes, key_options.encoding)
    if rule == "sum" and key is None:
        index = TrialIndex(scores[0], options, "score", measures.columns, with_labels=False)
    else:
        index = index_labeled_trials(scores[0], key, options, key_options, measures.columns)
    systems = _join_complete_systems(index, scores, options)
    return _train_on_index(rule, index, systems, measures, p_target)


def fuse(
    scores: Sequence[ListSource],
    out: FileName,
    fusion: Fusion | None = None,
    *,
    out_format: OutputFormat = "auto",
    quality: str | Sequence[str] = (),
    attributes: ListSource | Sequence[ListSource] = (),
    options: ListOptions = DEFAULT_OPTIONS,
    key_options: ListOptions = DEFAULT_OPTIONS,
) -> Fusion:
    r"""Write the fused score of each trial of the first score file, in that file's order.

    Args:
        scores: A score file or DataFrame for each system, in the order of training.
        out: The score file to write.
        fusion: The rule to apply. If None, the sum rule is trained on `scores`.
        out_format: "nist" writes NIST's submission table, which has the columns ``modelid``,
            ``segmentid``, ``side`` if a score file has it, and ``LLR``, separated by tabs.
        quality: The quality measures that the rule was trained on, in the same order, for these
            trials. They are named as in `train_fusion`.
        attributes: Tables with a header and a column of model, test or speaker ids.
        options: How to read the score files.
        key_options: Gives the encoding of the files of `quality` and `attributes`.

    Returns:
        The rule that was applied.

    Raises:
        InputError: If a file is malformed, a system lacks a trial, `out` is also an input, or the
            systems or measures differ in number or order from those of the training.

    Examples:
        >>> import pylsaspk
        >>> from pathlib import Path
        >>> _ = Path("first.scores").write_text("ann u1 2.0\nann u2 0.0\n")
        >>> _ = Path("second.scores").write_text("ann u2 0.0\nann u1 8.0\n")
        >>> _ = pylsaspk.fuse(["first.scores", "second.scores"], "fused.scores")
        >>> [float(line.split()[2]) for line in Path("fused.scores").read_text().splitlines()]
        [2.0, -2.0]
    """
    validate_output_format(out_format)
    require_score_sources(scores)
    sources = iter_paths(scores, *iter_attribute_files(quality, attributes))
    require_writable(Path(out), sources=sources)
    if fusion:
        fusion.require_systems(len(scores))
    measures = Attributes(quality, attributes, key_options.encoding)
    is_nist = out_format == "nist"
    column_names = [*measures.columns, "side"] if is_nist else measures.columns
    index = TrialIndex(scores[0], options, "score", column_names, with_labels=False)
    if not index.has_ids:
        raise InputError(f"{index.name} has no model and test ids, which the output requires")
    systems = _join_complete_systems(index, scores, options)
    fusion = fusion or _train_on_index("sum", index, systems, measures)
    fused = fusion.apply(
        [system.scores for system in systems],
        measures.read_measures(index, systems[0].scores == -np.inf),
        system_names=[system.name for system in systems],
        quality_names=measures.names,
    )
    for system in systems:
        fused[system.unreadable_rows] = np.nan
    columns = _build_id_columns(index, is_nist)
    header = [NIST_NAME_BY_ROLE[role] for role in (*columns, "score")] if is_nist else SCORE_HEADER
    values, codes = zip(*columns.values(), strict=True)
    write_table(out, TableSchema(header, values, is_nist), [(codes, [fused])])
    if is_nist and fusion.rule != "logistic":
        warn_user(
            f"the column LLR holds uncalibrated scores of the {fusion.rule} rule; train the "
            "logistic rule with --key to calibrate them"
        )
    return fusion


def _build_id_columns(index: TrialIndex, splits_sides: bool) -> dict[str, Column]:
    """Return the id columns by role. With `splits_sides`, ``call:B`` is a segment and a side."""
    model_codes, test_codes = index.pairs.T
    models = Column(index.model_ids, model_codes)
    if not (splits_sides and (sides := index.columns.get("side"))):
        return {"model": models, "test": Column(index.test_ids, test_codes)}
    side_by_test = np.empty(len(index.test_ids), np.int32)
    side_by_test[test_codes] = sides.codes
    segment_ids = [
        test_id.removesuffix(add_side_suffix("", sides.values[side]))
        for test_id, side in zip(index.test_ids, side_by_test.tolist(), strict=True)
    ]
    return {"model": models, "test": Column(segment_ids, test_codes), "side": sides}


def _join_complete_systems(
    index: TrialIndex, scores: Sequence[TrialSource], options: ListOptions
) -> list[JoinedScores]:
    systems = []
    for system in index.join_systems(scores, options):
        index.require_all_trials(system, "every system must score every trial")
        index.warn_of_mismatches(system)
        systems.append(system)
    return systems


def _train_on_index(
    rule: Rule,
    index: TrialIndex,
    systems: list[JoinedScores],
    measures: Attributes,
    p_target: float = 0.5,
) -> Fusion:
    """Train `rule` on the trials of `index`, except repeats and those of a third class."""
    is_included = index.labels != Label.SKIP.value
    rows = slice(None) if is_included.all() else is_included
    scores: list[Floats] = [system.scores[rows] for system in systems]
    quality = measures.read_measures(index, systems[0].scores == -np.inf)
    return Fusion.train(
        rule,
        scores,
        index.labels[rows] == Label.TARGET.value,
        p_target=p_target,
        quality=[measure[:, rows] for measure in quality],
        system_names=[system.name for system in systems],
        quality_names=measures.names,
    )
