"""Stream models as river classifiers."""

import copy
from collections.abc import Mapping
from typing import Any

from .._protocol import OnlineClassifier, as_classifier
from .._text.classifier import TextClassifier
from .._utils.extras import missing_extra
from .._utils.values import is_missing

try:
    from river import base
except ImportError as error:
    raise missing_extra(__name__, "river") from error

__all__ = ["RiverClassifier"]


class RiverClassifier(base.Classifier):
    """A stream model for river's pipelines and `progressive_val_score`.

    river leaves a prediction of None out of its scores, so an abstention is never None here. By
    default it is the prediction, and counts as right or wrong.

    Parameters
    ----------
    model : stream model, optional
        The default is ``TextClassifier(random_state=0)``. It is copied, with what it has learned.
    on : str, optional
        The feature that holds the text. Without it, x is a string or a dict. A
        `TextClassifier` reads a dict as a record, unless it began with one of numbers alone,
        such as `BagOfWords` gives.
    abstain_as : optional
        What `predict_one` gives where a `TextClassifier` abstains. It scores as a mistake.

    Attributes
    ----------
    model_ : stream model
        The copy that learns.

    Examples
    --------
    >>> from river import evaluate, metrics
    >>> stream = [({"body": "late parcel"}, "delivery"), ({"body": "wrong bill"}, "billing")] * 50
    >>> evaluate.progressive_val_score(stream, RiverClassifier(on="body"), metrics.Accuracy())
    Accuracy: 98.99%
    """

    def __init__(
        self, model: OnlineClassifier | None = None, *, on: Any = None, abstain_as: Any = None
    ) -> None:
        self.model = model
        self.on = on
        self.abstain_as = abstain_as
        self.model_: Any = TextClassifier(random_state=0) if model is None else copy.deepcopy(model)
        capabilities = as_classifier(self.model_)._capabilities
        if capabilities.takes not in ("texts", "counts") or capabilities.is_multilabel:
            raise ValueError(
                f"model must be a stream model of cautious that gives one label, not {model!r}"
            )
        if abstain_as is not None and not capabilities.has_targets:
            raise ValueError("abstain_as needs a TextClassifier")

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Any, y: Any) -> None:
        """Decide on x, then learn y if the model asks for it, so that its budget holds."""
        document = self._document(x)
        decision = self.model_.decide(document)
        if self.on is not None or isinstance(x, str):
            self.model_._note_reads_text()
        if decision.ask:
            self.model_.learn(document, y, decision)

    def predict_one(self, x: Any, **_: Any) -> Any:
        """Return the prediction or `abstain_as`: None only before any label, as river expects."""
        if not self.model_.__sklearn_is_fitted__():
            return self.abstain_as
        documents = [self._document(x)]
        if self.abstain_as is not None and self.model_.abstains(documents)[0]:
            return self.abstain_as
        return self.model_.predict(documents).tolist()[0]

    def predict_proba_one(self, x: Any, **_: Any) -> dict[Any, float]:
        """Return each class's probability, whether or not the model would abstain."""
        if not hasattr(self.model_, "predict_proba"):
            raise NotImplementedError(f"{type(self.model_).__name__} gives no probabilities")
        if not self.model_.__sklearn_is_fitted__():
            return {}
        probabilities = self.model_.predict_proba([self._document(x)])[0]
        return dict(zip(self.model_.classes_.tolist(), probabilities.tolist(), strict=True))

    def _document(self, x: Any) -> Any:
        """Return one of river's inputs in the form that the model's `decide` takes."""
        if self.on is not None:
            text = x[self.on]
            x = "" if is_missing(text) else str(text)
        if isinstance(x, str):
            if self.model_._capabilities.takes == "counts":
                self.model_._check_reads_text(f"this {type(self.model_).__name__}")
        elif not isinstance(x, Mapping):
            x = {"": x}  # a lone value is a record with one field
        return self.model_._document(x)
