"""Recurrent networks, attention, BERT and word vectors."""

from __future__ import annotations

import random
from typing import Any
from unittest import mock

from d2l import mxnet as d2l
from mxnet import autograd, gluon, init, np, npx
from mxnet.gluon import nn, rnn

from .rig import TWO, WORDS, Results, downloaded, fitted, ids, normal, plotted, sentence, stacked, weights


def _language_model(kind: type, core: Any, rate: float = 0.5) -> list[Any]:
    downloaded("file", " ".join(WORDS * 2))
    data = d2l.TimeMachine(4, 3, num_train=8, num_val=4)
    model = kind(core(len(data.vocab)), len(data.vocab), lr=rate)
    return [fitted(model, data, gradient_clip_val=0.1), model.predict("an", 3, data.vocab, d2l.try_gpu())]


def rnn_from_scratch() -> Results:
    yield _language_model(d2l.RNNLMScratch, lambda size: d2l.RNNScratch(size, 4, 0.3))


def rnn_layer() -> Results:
    yield _language_model(d2l.RNNLM, lambda size: d2l.RNN(4))


def gru() -> Results:
    yield _language_model(d2l.RNNLM, lambda size: d2l.GRU(4, 1))
    # MXNet's reference kernel has wrong gradients below a GRU's top layer, so this one may not learn.
    yield _language_model(d2l.RNNLM, lambda size: d2l.GRU(4, 2), rate=0)


def _pairs() -> str:
    return "\n".join(f"{sentence(random.randint(1, 3))}\t{sentence(random.randint(1, 3))}" for _ in range(12))


class _Attending(d2l.AttentionDecoder):
    """A recurrent decoder that looks at the encoder's outputs at each step."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.embed, self.core, self.out = nn.Embedding(size, 4), rnn.GRU(4), nn.Dense(size, flatten=False)
        self.look = d2l.AdditiveAttention(4, 0)
        self.initialize(init.Xavier())

    def init_state(self, encoded: Any, lengths: Any) -> Any:
        return encoded[0].swapaxes(0, 1), [encoded[1]], lengths

    def forward(self, tokens: Any, state: Any) -> Any:
        (memory, hidden, lengths), steps = state, []
        for x in self.embed(tokens).swapaxes(0, 1):
            seen = self.look(np.expand_dims(hidden[0][-1], axis=1), memory, memory, lengths)
            y, hidden = self.core(np.concatenate((seen, x[:, None]), axis=-1).swapaxes(0, 1), hidden)
            steps.append(y)
        return self.out(np.concatenate(steps, axis=0)).swapaxes(0, 1), (memory, hidden, lengths)

    @property
    def attention_weights(self) -> Any:
        return self.look.attention_weights


class _Causal(d2l.AttentionDecoder):
    """A Transformer's decoder, which keeps its earlier inputs in the caller's list."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.embed, self.out = nn.Embedding(size, 4), nn.Dense(size, flatten=False)
        self.own, self.other = (d2l.MultiHeadAttention(4, 2, 0) for _ in range(2))
        self.norm = d2l.AddNorm(0)
        self.initialize()

    def init_state(self, encoded: Any, lengths: Any) -> Any:
        return [encoded, lengths, [None]]

    def forward(self, tokens: Any, state: Any) -> Any:
        x, earlier = self.embed(tokens), state[2]
        earlier[0] = x if earlier[0] is None else np.concatenate((earlier[0], x), axis=1)
        reach = np.tile(np.arange(1, x.shape[1] + 1, ctx=x.ctx), (len(x), 1)) if autograd.is_training() else None
        x = self.norm(x, self.own(x, earlier[0], earlier[0], reach))
        return self.out(x + self.other(x, state[0], state[0], state[1])), state

    @property
    def attention_weights(self) -> Any:
        return self.own.attention.attention_weights


def _translator(encoder: Any, decoder: type) -> list[Any]:
    with mock.patch.object(d2l.MTFraEng, "_download", lambda self: _pairs()):
        data = d2l.MTFraEng(4, 3, num_train=8, num_val=4)
    halves = encoder(len(data.src_vocab)), decoder(len(data.tgt_vocab))
    model = d2l.Seq2Seq(*halves, data.tgt_vocab["<pad>"], 0.01)
    curves = fitted(model, data, gradient_clip_val=1)
    tokens, looks = model.predict_step(data.build(WORDS[:4], WORDS[4:]), d2l.try_gpu(), 2, True)
    return [curves, tokens, looks, [data.tgt_vocab.to_tokens(row) for row in tokens]]


def seq2seq_with_attention() -> Results:
    yield _translator(lambda size: d2l.Seq2SeqEncoder(size, 4, 4, 1), _Attending)


def transformer() -> Results:
    yield _translator(lambda size: d2l.TransformerEncoder(size, 4, 8, 2, 1, 0), _Causal)


class _Pair(d2l.EncoderDecoder):
    def forward(self, *args: Any) -> Any:
        return super().forward(*args), None


def older_seq2seq_loop() -> Results:
    downloaded("fra.txt", _pairs())
    batches, source, target = d2l.load_data_nmt(12, 3)
    net = _Pair(d2l.Seq2SeqEncoder(len(source), 4, 4, 1), _Attending(len(target)))
    d2l.train_seq2seq(net, batches, 0.001, 10, target, TWO[0])
    yield plotted(), weights(net)


def attention() -> Results:
    yield [d2l.masked_softmax(normal(2, 2, 3), lengths) for lengths in (None, np.array([1, 2]), ids(2, 2, 2) + 1)]
    layer = d2l.DotProductAttention(0.5)
    layer.initialize()
    yield layer(normal(2, 1, 2), normal(2, 3, 2), normal(2, 3, 4), np.array([2, 3])), layer.attention_weights
    yield d2l.PositionalEncoding(4, 0, 8)(np.zeros((1, 6, 4)))[0, :, 1:3].T


def bert() -> Results:
    downloaded("wiki.train.tokens", "\n".join(" . ".join(sentence(3) for _ in range(3)) for _ in range(4)))
    batches, vocab = d2l.load_data_wiki(8, 12)
    net = d2l.BERTModel(len(vocab), 4, 8, 2, 1, 0, max_len=12)
    net.initialize(init.Xavier(), ctx=TWO)
    trainer, [batch] = gluon.Trainer(net.collect_params(), "sgd"), batches
    shards = [gluon.utils.split_and_load(each, TWO, even_split=False) for each in batch]
    for _ in range(2):
        with autograd.record():
            losses = d2l._get_batch_loss_bert(net, gluon.loss.SoftmaxCELoss(), len(vocab), *shards)
        for loss in losses[2]:
            loss.backward()
        trainer.step(1)
        yield losses
    yield batch, weights(net)


def word_vectors() -> Results:
    samples = gluon.data.ArrayDataset([1, 2], [[2, 3], [4]], [[5, 6], [7, 0]])
    [(centres, others, mask, labels)] = gluon.data.DataLoader(samples, 2, batchify_fn=d2l.batchify)
    net = stacked(nn.Embedding(8, 3), nn.Embedding(8, 3))
    net.initialize()
    with autograd.record():
        scores = npx.batch_dot(net[0](centres), net[1](others).swapaxes(1, 2))
        loss = gluon.loss.SigmoidBCELoss()(scores.reshape(labels.shape), labels, mask) * 4 / mask.sum(axis=1)
    loss.backward()
    table = net[0].weight.data()
    closeness = np.dot(table, table[1]) / np.sqrt(np.sum(table * table, axis=1) + 1e-9)
    nearest = npx.topk(closeness, k=3, ret_typ="indices")
    yield loss, net[1].weight.grad(), nearest.asnumpy().astype("int32"), [closeness[int(i)] for i in nearest]
    downloaded("vec.txt", "".join(f"{word} {i} 1 -{i}\n" for i, word in enumerate(WORDS[:7])))
    vectors = d2l.TokenEmbedding("any")[WORDS]
    net[0].weight.set_data(vectors)
    net[0].collect_params().setattr("grad_req", "null")
    yield vectors, net[0](centres)


class _Reader(nn.Block):
    """A sentence, or a pair of them, through a bidirectional LSTM and a convolution."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.embed, self.core, self.out = nn.Embedding(size, 3), rnn.LSTM(2, bidirectional=True), nn.Dense(3)
        self.windows = stacked(nn.Conv1D(2, 2, activation="relu"), nn.GlobalMaxPool1D())

    def forward(self, tokens: Any) -> Any:
        steps = self.core(self.embed((np.concatenate(tokens, 1) if isinstance(tokens, list | tuple) else tokens).T))
        pooled = np.squeeze(self.windows(steps.transpose(1, 2, 0)), axis=-1)
        return self.out(np.concatenate((steps[0], steps[-1], pooled), axis=1))


def sentiment_and_inference() -> Results:
    labels = ["entailment", "contradiction", "neutral", "neutral"] * 5
    for split in ("train", "test"):
        rows = (f"{label}\t{sentence(3)}\t{sentence(2)}\t\n" for label in labels)
        downloaded(f"snli_1.0_{split}.txt", "header\n" + "".join(rows))
    train, test, vocab = d2l.load_data_snli(4, 3)
    net = _Reader(len(vocab))
    net.initialize(init.Xavier(), ctx=TWO)
    trainer, loss = gluon.Trainer(net.collect_params(), "adam"), gluon.loss.SoftmaxCrossEntropyLoss()
    d2l.train_ch13(net, train, test, loss, trainer, 1, TWO, d2l.split_batch_multi_inputs)
    yield plotted(), d2l.predict_snli(net, vocab, WORDS[:3], WORDS[3:6])
    yield d2l.predict_sentiment(net, vocab, sentence(6))
