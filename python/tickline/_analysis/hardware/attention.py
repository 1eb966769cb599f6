"""The work of fused attention. Unfused attention is counted by its matrix products."""

from typing import NamedTuple

from tickline._analysis.hardware.work import Formula, Work
from tickline._analysis.tensors import Inputs, require


class _Attention(NamedTuple):
    """Where one of torch's attention operators has its arguments."""

    causal_at: int
    is_backward: bool = False
    # Flash attention on a GPU aligns a causal mask with the last key, the others with the first.
    ends_at_last_key: bool = False
    # The operators beneath scaled_dot_product_attention's take the length before the heads.
    is_length_first: bool = False
    # Given these, the shapes do not say which queries meet which keys.
    ragged_at: tuple[int, ...] = ()
    window_at: tuple[int, ...] = ()

    def work(self, inputs: Inputs) -> Work:
        query, key, value = (inputs.tensor(self.is_backward + at, 4) for at in range(3))
        heads_at, length_at = (2, 1) if self.is_length_first else (1, 2)
        require(query.type == key.type == value.type and key.shape[:3] == value.shape[:3])
        require(query.shape[3] == key.shape[3])
        require(not any(inputs.is_tensor(at) for at in self.ragged_at if at < len(inputs)))
        require(all(inputs.value(at) in (None, -1) for at in self.window_at if at < len(inputs)))

        heads = query.shape[0] * query.shape[heads_at]
        queries, keys = query.shape[length_at], key.shape[length_at]
        twice_pairs = heads * self._twice_pairs(queries, keys, inputs.flag(self.causal_at))
        key_width, value_width = key.shape[3], value.shape[3]
        output = heads * queries * value_width * query.type.size
        moved = query.bytes + key.bytes + value.bytes + output
        if self.is_backward:
            # It computes the scores again, and then two gradients for each of the two products.
            return Work(twice_pairs * (3 * key_width + 2 * value_width), 2 * moved, query.type.name)
        return Work(twice_pairs * (key_width + value_width), moved, query.type.name)

    def _twice_pairs(self, queries: int, keys: int, is_causal: bool) -> int:
        """Twice the area that the mask leaves, so that a causal square counts exactly half."""
        if not is_causal:
            return 2 * queries * keys
        side = min(queries, keys)
        is_triangle = queries >= keys if self.ends_at_last_key else queries <= keys
        return side * side if is_triangle else 2 * queries * keys - side * side


_PREFIX = "_scaled_dot_product"
_OPERATORS = {
    f"{_PREFIX}_flash_attention": _Attention(4, ends_at_last_key=True),
    f"{_PREFIX}_flash_attention_backward": _Attention(11, is_backward=True, ends_at_last_key=True),
    f"{_PREFIX}_flash_attention_for_cpu": _Attention(4),
    f"{_PREFIX}_flash_attention_for_cpu_backward": _Attention(7, is_backward=True),
    f"{_PREFIX}_efficient_attention": _Attention(6),
    f"{_PREFIX}_efficient_attention_backward": _Attention(11, is_backward=True),
    f"{_PREFIX}_cudnn_attention": _Attention(6),
    f"{_PREFIX}_cudnn_attention_backward": _Attention(14, is_backward=True),
    f"{_PREFIX}_fused_attention_overrideable": _Attention(5),
    f"{_PREFIX}_fused_attention_overrideable_backward": _Attention(13, is_backward=True),
    "_flash_attention_forward": _Attention(
        8, ends_at_last_key=True, is_length_first=True, ragged_at=(3, 4, 13), window_at=(11, 12)
    ),
    "_flash_attention_backward": _Attention(
        11,
        is_backward=True,
        ends_at_last_key=True,
        is_length_first=True,
        ragged_at=(6, 7),
        window_at=(15, 16),
    ),
}
ATTENTION: dict[str, Formula] = {name: layout.work for name, layout in _OPERATORS.items()}
