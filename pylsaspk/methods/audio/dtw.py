"""The method `dtw`: the baseline of Clemins, Ewalt and Johnson."""

from dataclasses import dataclass

from pylsaspk.core.arrays import Floats, Indices
from pylsaspk.core.batch import Batch, State
from pylsaspk.core.utterances import Item
from pylsaspk.kernels import dtw
from pylsaspk.methods.audio.alignment import AlignmentExplanation, explain_alignment
from pylsaspk.methods.audio.templates import TemplateMethod


@dataclass(frozen=True)
class Dtw(TemplateMethod):
    """Scores by the negated, normalized, variance-weighted DTW distance to the template.

    Args:
        metric: The local cost between two frames, as in `dtw.distance`.
        step: The DTW step pattern, as in `dtw.distance`.
        radius: The Sakoe-Chiba radius in frames, or None for no band. A trial with no legal path
            scores -inf.
        band: The shape of the band, as in `dtw.distance`.
        passes: 1 warps each utterance onto the one of median length and averages. A higher value
            runs that many iterations of DTW barycenter averaging.
        endpoints: The rule that selects frames: "peak", "floor", "speech" or "none".
    """

    def score(
        self, state: State, models: Batch, tests: Batch, i: Indices, j: Indices, workers: int | None
    ) -> Floats:
        options = self.get_dtw_options(state["weights"])
        options["normalize"] = True
        return -dtw.pairs(tests["frames"], models["template"], j, i, workers=workers, **options)

    def explain(self, state: State, model: Batch, item: Item) -> AlignmentExplanation:
        options = self.get_dtw_options(state["weights"])
        return explain_alignment(item, model["template"][0], self.front_end, **options)
