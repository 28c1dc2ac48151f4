"""GluonNLP's models, built small, each with its inputs."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import gluonnlp as nlp
import mxnet as mx
import numpy as np
from gluonnlp import model as zoo
from gluonnlp.model import bert, train, transformer
from gluonnlp.model.translation import NMTModel
from mxnet import gluon, nd

WORDS, UNITS, BATCH, LENGTH = 12, 8, 2, 5
VOCABULARY = nlp.Vocab(dict.fromkeys("abcdefgh", 1))


class Case(NamedTuple):
    """A network and its arguments. ``call(net, *inputs)`` replaces a plain call, and then nothing is exported."""

    net: Any
    inputs: list[Any]
    call: Callable[..., Any] | None = None
    has_gradients: bool = True


def _floats(*shape: int) -> Any:
    return nd.array(np.random.default_rng(shape).standard_normal(shape))


def _tokens(*shape: int) -> Any:
    return nd.array(np.random.default_rng(shape).integers(0, WORDS, shape))


def _lengths() -> Any:
    return nd.array([LENGTH, 3])


def _mask(*shape: int) -> Any:
    return nd.array(np.random.default_rng(shape).random(shape) < 0.7)


def _encoder() -> Any:
    sizes = {"num_layers": 2, "units": UNITS, "hidden_size": 12, "max_length": 8, "num_heads": 2}
    return zoo.BERTEncoder(**sizes, dropout=0.1)


def _bert(**options: Any) -> Any:
    return zoo.BERTModel(_encoder(), WORDS, 2, UNITS, UNITS, **options)


def _roberta(**options: Any) -> Any:
    return zoo.RoBERTaModel(_encoder(), WORDS, UNITS, UNITS, **options)


def _sentences() -> list[Any]:
    return [_tokens(BATCH, LENGTH), _mask(BATCH, LENGTH), _lengths()]


def _translator() -> Any:
    parts = transformer.get_transformer_encoder_decoder(1, 2, units=UNITS, hidden_size=12, dropout=0.1)
    return NMTModel(VOCABULARY, VOCABULARY, *parts, embed_size=UNITS, share_embed=True, tie_weights=True)


def _translate(net: Any, source: Any, lengths: Any) -> Any:
    net(source, source, lengths, lengths)  # gives every parameter its shape
    states = net.decoder.init_state_from_encoder(net.encode(source, valid_length=lengths)[0], lengths)

    def step(tokens: Any, states: Any) -> Any:
        scores, states, _ = net.decode_step(tokens, states)
        return scores.log_softmax(), states

    return zoo.BeamSearchSampler(2, step, eos_id=3, max_length=3)(nd.full(BATCH, 2), states)


class _Decoder(gluon.HybridBlock):
    def __init__(self) -> None:
        super().__init__()
        with self.name_scope():
            self.embedding = gluon.nn.Embedding(WORDS, UNITS)
            self.cell = gluon.rnn.GRUCell(UNITS, input_size=UNITS)
            self.output = gluon.nn.Dense(WORDS, in_units=UNITS)

    def hybrid_forward(self, F: Any, tokens: Any, states: Any) -> Any:
        hidden, states = self.cell(self.embedding(tokens), states)
        return F.log_softmax(5 * self.output(hidden)), states


def _search(make: Callable[[Any], Any]) -> Case:
    return Case(_Decoder(), [nd.array([1, 2]), [_floats(BATCH, UNITS)]], lambda net, *xs: make(net)(*xs), False)


def _hybrid_search() -> Case:
    net = zoo.HybridBeamSearchSampler(BATCH, 3, _Decoder(), eos_id=0, max_length=4, vocab_size=WORDS)
    return Case(net, [nd.array([1, 2]), [_floats(BATCH, UNITS)]], has_gradients=False)


def _attention(cell: Any) -> Case:
    return Case(cell, [_floats(BATCH, 3, UNITS), _floats(BATCH, 4, UNITS), _floats(BATCH, 4, 6), _mask(BATCH, 3, 4)])


def _language(net: Any) -> Case:
    return Case(net, [_tokens(LENGTH, BATCH), net.begin_state(batch_size=BATCH, func=nd.ones)])


def _sampled() -> list[Any]:
    return [nd.array([1, 4, 7]), nd.array([0.5, 0.3, 0.2]), nd.full((LENGTH, BATCH), 0.4)]


def _big_rnn(sparse: bool) -> Case:
    net = train.BigRNN(WORDS, UNITS, 6, 1, 4, 3, sparse_weight=sparse, sparse_grad=sparse)
    net.initialize()
    net._trainer = gluon.Trainer(net.collect_params(), "sgd")  # MXNet fetches a sparse weight's rows through one
    tokens = _tokens(LENGTH, BATCH)
    return Case(net, [tokens, tokens[::-1], net.begin_state(batch_size=BATCH, func=nd.ones), _sampled()])


def _sampled_dense(kind: Any) -> Case:
    x, label = _floats(LENGTH * BATCH, UNITS), _tokens(LENGTH * BATCH)
    return Case(kind(WORDS, 3, UNITS), [x, [each.reshape(-1) for each in _sampled()], label])


def _cache() -> Case:
    net = train.CacheCell(zoo.StandardRNN("lstm", WORDS, UNITS, UNITS, 1, 0.0, False), WORDS, 2, theta=0.6, lambdas=0.2)
    return Case(net, [_tokens(LENGTH, 1), _tokens(LENGTH, 1)[::-1]], lambda net, *xs: net(*xs, None, None), False)


def _elmo() -> Case:
    net = zoo.ELMoBiLM("lstmpc", 4, [[1, 4], [2, 4]], 3, WORDS, 1, "relu", 6, 4, UNITS, 4, 2, 1, 1)
    states = net.begin_state(nd.ones, batch_size=BATCH)
    return Case(net, [_tokens(BATCH, 3, 6), states, nd.array([[1, 1, 1], [1, 1, 0]])])


def _bilm(mode: str) -> Case:
    net = zoo.BiLMEncoder(mode, 2, UNITS, UNITS, dropout=0.1)
    states = net.begin_state(nd.ones, batch_size=BATCH)
    return Case(net, [_floats(3, BATCH, UNITS), states, nd.array([[1, 1, 1], [1, 1, 0]])])


def _word_vectors(net: Any, words: list[str]) -> Case:
    return Case(net, [], lambda net: net[words])


def _with_vectors(function: str, *indices: list[int]) -> Case:
    kind = nlp.embedding.evaluation
    make = kind.WordEmbeddingSimilarity if len(indices) == 2 else kind.WordEmbeddingAnalogy
    return Case(make(_floats(WORDS, UNITS), function), list(map(nd.array, indices)), has_gradients=False)


def _optimized(net: Any, x: Any) -> Any:
    """The outputs after two steps of the toolkit's optimizer, with its gradient clipping."""
    twin = gluon.nn.Dense(3, in_units=UNITS)
    twin.initialize(nlp.initializer.TruncNorm())
    twin.weight.set_data(net.weight.data())
    trainer = gluon.Trainer(twin.collect_params(), "bertadam", {"learning_rate": 0.1, "wd": 0.1})
    for _ in range(2):
        with mx.autograd.record():
            loss = twin(x).square().sum()
        loss.backward()
        nlp.utils.clip_grad_global_norm(twin.collect_params().values(), 1.0)
        trainer.step(1)
    return twin(x)


_NMT = functools.partial(_tokens, BATCH)
CASES: dict[str, Callable[[], Case]] = {
    "BERT": lambda: Case(_bert(), [*_sentences(), nd.array([[0, 2], [1, 2]])]),
    "BERTClassifier": lambda: Case(zoo.BERTClassifier(_bert(use_decoder=False, use_classifier=False)), _sentences()),
    "RoBERTa": lambda: Case(_roberta(), [*_sentences()[::2], nd.array([[0, 2], [1, 2]])]),
    "RoBERTaClassifier": lambda: Case(zoo.RoBERTaClassifier(_roberta(use_decoder=False)), _sentences()[::2]),
    "DistilBERT": lambda: Case(bert.DistilBERTModel(_encoder(), WORDS, UNITS, UNITS), _sentences()[::2]),
    "TransformerEncoder": lambda: Case(
        zoo.TransformerEncoder(units=UNITS, hidden_size=12, num_heads=2, output_attention=True),
        [_floats(BATCH, LENGTH, UNITS), None, _lengths()],
    ),
    "Transformer": lambda: Case(_translator(), [_NMT(LENGTH), _NMT(4), _lengths(), nd.array([2, 4])]),
    "Transformer+BeamSearch": lambda: Case(_translator(), [_NMT(LENGTH), _lengths()], _translate, False),
    "BeamSearchSampler": lambda: _search(lambda net: zoo.BeamSearchSampler(3, net, eos_id=0, max_length=4)),
    "HybridBeamSearchSampler": _hybrid_search,
    "SequenceSampler": lambda: _search(lambda net: zoo.SequenceSampler(2, net, eos_id=0, max_length=4, top_k=1)),
    "DotProductAttention": lambda: _attention(zoo.DotProductAttentionCell(4, normalized=True)),
    "LuongAttention": lambda: _attention(zoo.DotProductAttentionCell(UNITS, luong_style=True)),
    "MLPAttention": lambda: _attention(zoo.MLPAttentionCell(4, normalized=True)),
    "MultiHeadAttention": lambda: _attention(zoo.MultiHeadAttentionCell(zoo.DotProductAttentionCell(), 4, 4, 4, 2)),
    # MXNet's fused layers apply their dropout whenever they are recorded, even outside training.
    "StandardRNN": lambda: _language(zoo.StandardRNN("gru", WORDS, UNITS, UNITS, 2, 0.0, True)),
    "AWDRNN": lambda: _language(zoo.AWDRNN("lstm", WORDS, UNITS, 6, 2, True, 0.1, 0.2, 0.1, 0.1, 0.1)),
    "BigRNN": lambda: _language(zoo.BigRNN(WORDS, UNITS, 6, 2, 4)),
    "train.StandardRNN": lambda: _language(train.StandardRNN("lstm", WORDS, UNITS, 6, 2, 0.0)),
    "train.AWDRNN": lambda: _language(train.AWDRNN("lstm", WORDS, UNITS, 6, 2)),
    "train.BigRNN": lambda: _big_rnn(sparse=False),
    "train.BigRNN+sparse": lambda: _big_rnn(sparse=True),
    "CacheCell": _cache,
    "ISDense": lambda: _sampled_dense(zoo.ISDense),
    "NCEDense": lambda: _sampled_dense(zoo.NCEDense),
    "ELMo": _elmo,
    "BiLMEncoder": lambda: _bilm("lstm"),
    "ConvolutionalEncoder": lambda: Case(
        zoo.ConvolutionalEncoder(UNITS, (3, 4), (1, 2), output_size=4), [_floats(LENGTH, BATCH, UNITS), _mask(5, 2)]
    ),
    "CSREmbeddingModel": lambda: _word_vectors(train.CSREmbeddingModel(VOCABULARY.token_to_idx, 4), ["a", "c", "a"]),
    "FasttextEmbeddingModel": lambda: _word_vectors(
        train.FasttextEmbeddingModel(VOCABULARY.token_to_idx, nlp.vocab.NGramHashes(20, ngrams=[2, 3]), 4), ["a", "bad"]
    ),
    "WordSimilarity": lambda: _with_vectors("CosineSimilarity", [0, 1], [2, 3]),
    "WordAnalogy+ThreeCosMul": lambda: _with_vectors("ThreeCosMul", [0, 1], [2, 3], [4, 5]),
    "WordAnalogy+ThreeCosAdd": lambda: _with_vectors("ThreeCosAdd", [0, 1], [2, 3], [4, 5]),
    "MaskedSoftmaxCELoss": lambda: Case(
        nlp.loss.MaskedSoftmaxCELoss(), [_floats(BATCH, LENGTH, WORDS), _tokens(BATCH, LENGTH), _lengths()]
    ),
    "LabelSmoothing": lambda: Case(nlp.loss.LabelSmoothing(units=WORDS), [_tokens(BATCH, LENGTH)]),
    "ActivationRegularization": lambda: Case(nlp.loss.TemporalActivationRegularizationLoss(2), [_floats(4, 2, 3)]),
    "BERTAdam": lambda: Case(gluon.nn.Dense(3, in_units=UNITS), [_floats(4, UNITS)], _optimized, False),
}
