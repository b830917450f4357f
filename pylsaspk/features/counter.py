"""An n-gram vectorizer that follows scikit-learn's estimator interface without importing it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pylsaspk.core.arrays import Array
from pylsaspk.core.errors import InputError, format_names, require_choice, require_positive
from pylsaspk.core.utterances import Text
from pylsaspk.kernels.ngrams.tokens import Units
from pylsaspk.kernels.ngrams.vocabulary import Rules, Vocabulary

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

#: Strings with one utterance per line, or lists of tokens. A DataFrame of one column also works.
type Texts = Iterable[str | Sequence[str]]


@dataclass(eq=False)
class NgramCounter:
    """Count n-grams exactly, into a sparse matrix with one row per text.

    A text is a string with one utterance per line, which is normalized, case-folded and tokenized,
    or a list of tokens, which is used unchanged. The columns are sorted by their tokens.

    Args:
        orders: Lowest and highest n-gram order, inclusive, from 1 to 15.
        min_count: Minimum number of occurrences of an n-gram in all fitted texts together.
        boundaries: Whether n-grams of order 2 and up include <s> and </s> at the ends of a line.
        units: "words", "characters", or "auto" for words, but characters in scripts that are
            written without spaces.
        line_breaks: Whether a line break ends an n-gram. If False, a text is one line.
        workers: Number of threads. None uses all available cores. The result does not depend on it.

    Attributes:
        vocabulary_: Map from each fitted n-gram to its column index.

    Examples:
        >>> from pylsaspk import NgramCounter
        >>> counter = NgramCounter(orders=(1, 2), min_count=2)
        >>> counter.fit_transform(["You know, I know", "you know"]).toarray().tolist()
        [[2, 1, 1], [1, 1, 1]]
        >>> counter.get_feature_names_out().tolist()
        ['know', 'you', 'you know']
    """

    orders: tuple[int, int] = (1, 5)
    min_count: int = 1
    boundaries: bool = False
    _: KW_ONLY
    units: Units = "words"
    line_breaks: bool = True
    workers: int | None = None

    def fit(self, texts: Texts, y: object = None) -> Self:
        """Learn the vocabulary of `texts`.

        Args:
            texts: Strings or token lists.
            y: Ignored; accepted for scikit-learn pipelines.

        Returns:
            This counter.

        Raises:
            InputError: If an option is invalid, or a text is neither a string nor a token list.

        Examples:
            >>> from pylsaspk import NgramCounter
            >>> NgramCounter(orders=(1, 2)).fit(["you know"]).vocabulary_
            {'know': 0, 'you': 1, 'you know': 2}
        """
        self.fit_transform(texts)
        return self

    def fit_transform(self, texts: Texts, y: object = None) -> csr_matrix:
        """Learn the vocabulary of `texts`, and count its n-grams in them.

        Args:
            texts: Strings or token lists.
            y: Ignored; accepted for scikit-learn pipelines.

        Returns:
            Counts, as an int64 CSR matrix of shape (texts, n-grams).

        Raises:
            InputError: If an option is invalid, or a text is neither a string nor a token list.

        Examples:
            >>> from pylsaspk import NgramCounter
            >>> NgramCounter(orders=(1, 1)).fit_transform(["no no yes", "yes"]).toarray().tolist()
            [[2, 1], [0, 1]]
        """
        require_positive("min_count", self.min_count)
        rules = Rules(self.orders, self.boundaries, self.units, self.line_breaks)
        self._fitted, counts = Vocabulary.fit(
            _validate_texts(texts), rules, self.min_count, self.workers
        )
        vars(self).pop("vocabulary_", None)
        return counts

    def transform(self, texts: Texts) -> csr_matrix:
        """Count the fitted n-grams in `texts`, ignoring all others.

        Args:
            texts: Strings or token lists.

        Returns:
            Counts, as an int64 CSR matrix of shape (texts, n-grams).

        Raises:
            InputError: If the counter is not fitted, or a text is not a string or a token list.

        Examples:
            >>> from pylsaspk import NgramCounter
            >>> counter = NgramCounter(orders=(1, 1)).fit(["no yes"])
            >>> counter.transform(["Yes, yes, maybe"]).toarray().tolist()
            [[0, 2]]
        """
        return self._vocabulary.count_ngrams(_validate_texts(texts), self.workers)

    def get_feature_names_out(self, input_features: object = None) -> Array:
        """Return the n-gram of each column, as its tokens joined by spaces.

        Args:
            input_features: Ignored; accepted for scikit-learn pipelines.

        Returns:
            An object array of strings, of shape (n-grams,). Each call builds the strings anew.

        Raises:
            InputError: If the counter is not fitted.

        Examples:
            >>> from pylsaspk import NgramCounter
            >>> NgramCounter(orders=(2, 2)).fit(["so we left"]).get_feature_names_out().tolist()
            ['so we', 'we left']
        """
        return np.array(self._vocabulary.decode_ngrams(), dtype=object)

    @cached_property
    def vocabulary_(self) -> dict[str, int]:
        """Map from each fitted n-gram to its column index, built on first access."""
        return {name: column for column, name in enumerate(self._vocabulary.decode_ngrams())}

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """Return the constructor's parameters.

        Args:
            deep: Ignored; accepted for scikit-learn.

        Returns:
            Map from parameter name to value.

        Examples:
            >>> from pylsaspk import NgramCounter
            >>> NgramCounter(min_count=2).get_params()["min_count"]
            2
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **params: object) -> Self:
        """Set constructor parameters. All but `workers` take effect at the next `fit`.

        Args:
            **params: New values, by parameter name.

        Returns:
            This counter.

        Raises:
            InputError: If a name is not a parameter.

        Examples:
            >>> from pylsaspk import NgramCounter
            >>> NgramCounter().set_params(orders=(1, 2)).orders
            (1, 2)
        """
        for name in params:
            require_choice("a parameter of NgramCounter", name, self.get_params())
        vars(self).update(params)
        return self

    @property
    def _vocabulary(self) -> Vocabulary:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this NgramCounter has no vocabulary yet; call fit first")
        return self._fitted

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=[]),
            input_tags=InputTags(string=True, two_d_array=False),
        )


class NotFittedError(InputError, AttributeError):
    """Also an AttributeError, so that ``hasattr(counter, "vocabulary_")`` is False before `fit`."""


def _validate_texts(texts: Texts) -> list[Text]:
    if isinstance(texts, str | bytes):
        raise InputError("texts must be an iterable of texts, got one string; put it in a list")
    if isinstance(texts, Mapping):
        raise InputError("texts must be an iterable of texts, not a mapping; pass its values()")
    if hasattr(texts, "columns"):  # Iterating over a DataFrame gives its columns, not its rows.
        names = list(texts.columns)
        if len(names) != 1:
            raise InputError(
                f"texts must have exactly one column; choose among {format_names(names)}"
            )
        texts = np.asarray(texts, dtype=object)[:, 0]
    return [
        text if isinstance(text, str) else _validate_tokens(text, k) for k, text in enumerate(texts)
    ]


def _validate_tokens(text: Sequence[str], index: int) -> tuple[str, ...]:
    try:
        tokens = tuple(text)
        joined = "".join(tokens).encode()  # The fastest check that all are valid strings.
    except TypeError, UnicodeError:
        raise InputError(
            f"texts[{index}] must be a string or a list of strings, got {text!r:.60}"
        ) from None
    if b" " in joined and (sentence := next((t for t in tokens if " " in t.strip()), None)):
        raise InputError(
            f"texts[{index}] is a list of tokens, but {sentence!r:.60} has several words; "
            "join sentences with newlines, and the words of one token with underscores"
        )
    return tokens
