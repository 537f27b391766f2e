"""NumPy picks its own instruction set, so this backend has none to switch."""


def simd_choices() -> list[str]:
    """Return the instruction sets that the processor can run, from scalar code to the widest."""
    return ["off"]


def use_simd(name: str) -> None:
    """Use one of the choices."""


def simd_name() -> str:
    """Return the instruction set in use."""
    return "off"
