"""Multi-head attention and the transformer block (Vaswani et al. 2017)."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ... import nd, nn
from ..._errors import OperatorError
from ...nd import NDArray
from ...nn import Init, checking, describe
from ...ops import one_of, whole
from ...ops.activation import ACTIVATIONS
from ...ops.attention import head_counts, probability
from ...ops.rotary import rotary_base as checked_base
from ...symbol import Symbol
from ._cache import KeyValueCache

_ACTIVATION_LAYERS: dict[str, Callable[[], nn.HybridBlock]] = {
    "gelu": nn.GELU,
    "gelu_tanh": functools.partial(nn.GELU, "tanh"),
    "swish": nn.Swish,
    "silu": nn.Swish,
}


def _need_sequences(name: str, x: Any, units: int = 0) -> None:
    if isinstance(x, NDArray) and (x.ndim != 3 or units not in (0, x.shape[2])):
        raise OperatorError(f"{name} must have shape (batch, length, {units or 'features'}), not {x.shape}.")


class MultiHeadAttention(nn.HybridBlock):
    """Projects queries, keys and values, attends in ``num_heads`` heads, and projects the joined results.

    Call it as ``layer(query, key=None, value=None, mask=None, valid_length=None, causal=None)``. ``query`` is
    ``(batch, q, features)``, and the result ``(batch, q, units)``. ``key`` and ``value`` are ``(batch, k, features)``,
    each with any number of features. ``key`` defaults to ``query``, and ``value`` to ``key``.

    ``mask`` is true or 1 where a query may see a key, and broadcasts to ``(q, k)``, ``(batch, q, k)`` or
    ``(batch, num_heads, q, k)``. ``valid_length``, ``(batch,)`` or ``(batch, q)``, counts the leading keys that may be
    seen. A query that sees no key gives the bias of ``out_proj``.

    To decode, call it as ``y, cache = layer(x, cache=cache)``, starting from ``init_cache``. ``x`` has only the new
    positions, which attend to the cached ones and to each other. The ``k`` of a mask is then ``max_length``.

    Args:
        units: The size of the output, and of all heads together.
        num_heads: It must divide ``units``.
        dropout: The probability with which training drops each attention weight.
        use_bias: Whether the four projections have biases.
        causal: Whether query ``i`` sees only keys 0 to ``i``, unless a call says otherwise.
        num_kv_heads: Fewer heads for keys and values, each shared by a group of query heads. It must divide
            ``num_heads``.
        dtype, weight_initializer, bias_initializer: As for ``Dense``.
        in_units: The features of all three inputs, or 0 to take each from the first batch.
        rotary: Whether to give queries and keys rotary positions, with ``nd.contrib.rotary_embedding``.
        rotary_base: The ``base`` of those. A larger one turns them more slowly, and suits longer sequences.
    """

    _rotary_base: float | None = None

    def __init__(
        self,
        units: int,
        num_heads: int,
        dropout: float = 0.0,
        use_bias: bool = True,
        causal: bool = False,
        num_kv_heads: int | None = None,
        dtype: Any = "float32",
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_units: int = 0,
        rotary: bool = False,
        rotary_base: float = 10000.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with checking(self):
            self._units, in_units = whole("units", units), whole("in_units", in_units, 0)
            heads, shared = head_counts(units, num_heads, num_kv_heads)
            rate = probability("dropout", dropout)
            if rotary:
                self._rotary_base = checked_base("rotary_base", rotary_base, units, heads)
            elif rotary_base != 10000:
                raise ValueError("rotary_base needs rotary=True.")
        self._kwargs = {"num_heads": heads, "num_kv_heads": shared, "causal": bool(causal), "dropout": rate}

        def projection(outputs: int, inputs: int, prefix: str) -> nn.Dense:
            initializers = weight_initializer, bias_initializer
            return nn.Dense(outputs, None, use_bias, False, dtype, *initializers, inputs, prefix=prefix)

        with self.name_scope():
            self.query_proj = projection(units, in_units, "query_")
            self.key_proj = projection(units // heads * shared, in_units, "key_")
            self.value_proj = projection(units // heads * shared, in_units, "value_")
            self.out_proj = projection(units, units, "out_")

    def init_cache(self, batch_size: int, max_length: int, ctx: Any = None, dtype: Any = None) -> KeyValueCache:
        """An empty cache for ``batch_size`` sequences of up to ``max_length`` positions.

        Its shapes never change, so one compiled program serves every step. By default it has the context and dtype of
        the weights. A call returns a new cache, and the one that it was given stays valid.
        """
        with checking(self):
            batch_size, max_length = whole("batch_size", batch_size), whole("max_length", max_length)
        weight = self.key_proj.weight
        ctx, dtype = ctx or weight.list_ctx()[0], weight.dtype if dtype is None else dtype
        shape = batch_size, self._kwargs["num_kv_heads"], max_length, self._units // self._kwargs["num_heads"]
        return KeyValueCache(nd.zeros(shape, ctx, dtype), nd.zeros(shape, ctx, dtype), nd.zeros(1, ctx, "int32"))

    def hybrid_forward(
        self,
        F: Any,
        query: Any,
        key: Any = None,
        value: Any = None,
        mask: Any = None,
        valid_length: Any = None,
        causal: bool | None = None,
        cache: KeyValueCache | None = None,
    ) -> Any:
        if cache is not None:
            if not isinstance(cache, (tuple, list)) or len(cache) != 3 or isinstance(cache[0], (tuple, list)):
                raise OperatorError(f"cache must be what this layer's init_cache gave, not a {type(cache).__name__}.")
            if key is not None or value is not None:
                raise OperatorError("a cache is for self-attention. Leave out key and value, or the cache.")
            cache = KeyValueCache(*cache)
        key = query if key is None else key
        value = key if value is None else value
        for name, x in (("query", query), ("key", key), ("value", value)):
            _need_sequences(name, x)
        options = self._kwargs if causal is None else self._kwargs | {"causal": causal}
        query, key, value = self.query_proj(query), self.key_proj(key), self.value_proj(value)
        if self._rotary_base is not None:
            offset = None if cache is None else cache.length
            query = F.contrib.rotary_embedding(query, offset, options["num_heads"], self._rotary_base)
            key = F.contrib.rotary_embedding(key, offset, options["num_kv_heads"], self._rotary_base)
        if cache is None:
            return self.out_proj(F.contrib.dot_product_attention(query, key, value, mask, valid_length, **options))
        mixed = F.contrib.cached_attention(query, key, value, *cache, mask, valid_length, **options)
        keys = F.contrib.write_cache(cache.keys, key, cache.length)
        values = F.contrib.write_cache(cache.values, value, cache.length)
        count = F.cast(F.slice_axis(F.shape_array(key), 0, 1, 2), "int32") if isinstance(key, Symbol) else key.shape[1]
        return self.out_proj(mixed), KeyValueCache(keys, values, cache.length + count)

    def __repr__(self) -> str:
        rotary = {} if self._rotary_base is None else {"rotary": True, "rotary_base": self._rotary_base}
        shown = {"units": self._units, **self._kwargs, "in_units": self.query_proj.weight.shape[1], **rotary}
        return describe(self, shown)


class TransformerBlock(nn.HybridBlock):
    """Self-attention and then a two-layer network, each with layer normalization and a residual connection.

    Call it as ``block(x, mask=None, valid_length=None)``, with those of ``MultiHeadAttention``. ``x`` and the result
    are ``(batch, length, units)``. With ``cross_attention`` it also needs ``memory=``, ``(batch, k, features)``, and
    takes ``memory_mask=`` and ``memory_valid_length=``. Without ``rotary`` it knows nothing of positions.

    To decode, call it as ``y, cache = block(x, cache=cache)``, starting from ``init_cache``.

    Args:
        units, num_heads: As for ``MultiHeadAttention``.
        hidden_size: The width of the two-layer network. The default is ``4 * units``.
        dropout: Applied to each branch's result before it is added.
        attention_dropout: Applied to the attention weights.
        activation: ``"gelu"``, ``"gelu_tanh"``, ``"swish"`` (or ``"silu"``), or a name that ``Activation`` takes.
        pre_norm: Normalize each branch's input; end a stack of such blocks with a ``LayerNorm``. If false, normalize
            each sum.
        causal: Whether self-attention sees only the positions up to its own, unless a call's ``causal=`` differs.
        cross_attention: Attend to ``memory`` after self-attention, as a decoder does.
        epsilon: As for ``LayerNorm``.
        num_kv_heads, use_bias, dtype, weight_initializer, bias_initializer: As for ``MultiHeadAttention``.
        rotary, rotary_base: As for ``MultiHeadAttention``, in self-attention only.
    """

    def __init__(
        self,
        units: int,
        num_heads: int,
        hidden_size: int | None = None,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        activation: str = "gelu",
        pre_norm: bool = True,
        causal: bool = False,
        cross_attention: bool = False,
        epsilon: float = 1e-5,
        num_kv_heads: int | None = None,
        use_bias: bool = True,
        dtype: Any = "float32",
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        rotary: bool = False,
        rotary_base: float = 10000.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with checking(self):
            self._units = whole("units", units)
            head_counts(units, num_heads, num_kv_heads)
            hidden = 4 * units if hidden_size is None else whole("hidden_size", hidden_size)
            rate, weight_rate = probability("dropout", dropout), probability("attention_dropout", attention_dropout)
            one_of("activation", activation, (*_ACTIVATION_LAYERS, *ACTIVATIONS))
        self._pre_norm = bool(pre_norm)
        dense: dict[str, Any] = {
            "use_bias": use_bias,
            "dtype": dtype,
            "weight_initializer": weight_initializer,
            "bias_initializer": bias_initializer,
        }

        def attention(prefix: str, **options: Any) -> MultiHeadAttention:
            options |= dense | {"num_kv_heads": num_kv_heads, "prefix": prefix}
            return MultiHeadAttention(units, num_heads, weight_rate, **options)

        def norm(prefix: str) -> nn.LayerNorm:
            layer = nn.LayerNorm(epsilon=epsilon, in_channels=units, prefix=prefix)
            layer.cast(dtype)
            return layer

        with self.name_scope():
            self.attention = attention(
                "attention_", causal=causal, in_units=units, rotary=rotary, rotary_base=rotary_base
            )
            self.attention_norm = norm("attention_norm_")
            self.cross_attention = attention("cross_") if cross_attention else None
            self.cross_norm = norm("cross_norm_") if cross_attention else None
            self.ffn = nn.HybridSequential(prefix="ffn_")
            with self.ffn.name_scope():
                self.ffn.add(
                    nn.Dense(hidden, flatten=False, in_units=units, **dense),
                    _ACTIVATION_LAYERS[activation]() if activation in _ACTIVATION_LAYERS else nn.Activation(activation),
                    nn.Dense(units, flatten=False, in_units=hidden, **dense),
                )
            self.ffn_norm = norm("ffn_norm_")
            self.dropout = nn.Dropout(rate)

    def init_cache(self, batch_size: int, max_length: int, ctx: Any = None, dtype: Any = None) -> KeyValueCache:
        """An empty cache for its self-attention: see ``MultiHeadAttention.init_cache``."""
        return self.attention.init_cache(batch_size, max_length, ctx, dtype)

    def _residual(self, x: Any, norm: Any, branch: Callable[..., Any], *args: Any) -> Any:
        if self._pre_norm:
            return x + self.dropout(branch(norm(x), *args))
        return norm(x + self.dropout(branch(x, *args)))

    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        mask: Any = None,
        valid_length: Any = None,
        memory: Any = None,
        memory_mask: Any = None,
        memory_valid_length: Any = None,
        causal: bool | None = None,
        cache: KeyValueCache | None = None,
    ) -> Any:
        _need_sequences("the input", x, self._units)
        if self.cross_attention is None:
            if any(each is not None for each in (memory, memory_mask, memory_valid_length)):
                raise OperatorError("there is no attention to a memory. Build the block with cross_attention=True.")
        elif memory is None:
            raise OperatorError("cross_attention=True needs a memory. Call it as block(x, memory=encoded).")

        def attend(x: Any) -> Any:
            nonlocal cache
            if cache is None:
                return self.attention(x, None, None, mask, valid_length, causal)
            y, cache = self.attention(x, None, None, mask, valid_length, causal, cache)
            return y

        x = self._residual(x, self.attention_norm, attend)
        if self.cross_attention is not None:
            _need_sequences("memory", memory)
            x = self._residual(x, self.cross_norm, self.cross_attention, memory, None, memory_mask, memory_valid_length)
        x = self._residual(x, self.ffn_norm, self.ffn)
        return x if cache is None else (x, cache)

    def __repr__(self) -> str:
        return super().__repr__().replace("(", f"(pre_norm={self._pre_norm},", 1)
