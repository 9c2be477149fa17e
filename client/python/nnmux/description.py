"""What a model says of itself, under ONNX Runtime's names."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class NodeArg:
    """An input or an output."""

    name: str
    type: str  # Such as "tensor(float)".
    shape: list[int | str | None]  # A dynamic extent is its name, or None.
    # real = scale * (stored - zero_point). A scale of 0 means that the model states none.
    scale: float = 0.0
    zero_point: int = 0


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1  # What ONNX Runtime gives for a model that states none.
    custom_metadata_map: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_entries(cls, entries: dict[str, str]) -> "ModelMetadata":
        custom = dict(entries)
        return cls(
            custom.pop("onnx.producer_name", ""),
            custom.pop("onnx.graph.name", ""),
            custom.pop("onnx.domain", ""),
            custom.pop("onnx.doc_string", ""),
            custom.pop("onnx.graph.doc_string", ""),
            _number(custom.pop("onnx.model_version", ""), cls.version),
            custom,
        )


def _number(text: str, fallback: int) -> int:
    return int(text) if text.removeprefix("-").isdecimal() else fallback
