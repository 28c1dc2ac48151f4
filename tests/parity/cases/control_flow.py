from ..harness import expression, normal


def nested(F, x, y, state, weight):
    def body(rows, states):
        new = F.tanh(rows[0] * weight + states[0])
        return (new, [rows[1] * states[1][0].sum()]), [new, [states[1][0] + new]]

    (first, (second,)), (last, (total,)) = F.contrib.foreach(body, [x, y], [state, [state * 2]])
    return first, second, last, total


def twice(F, x, state):
    return F.contrib.foreach(lambda rows, s: F.contrib.foreach(lambda row, t: (row * t, t + row), rows, s), x, state)


def counted(F, x, weight):
    step = lambda i, value: (value * i, (i + 1, F.sin(value * weight)))  # noqa: E731
    outputs, (count, last) = F.contrib.while_loop(lambda i, value: i < 3, step, (F.zeros(1), x), max_iterations=5)
    return outputs[:3], count + 0 * last.sum(), last


def limited(F, x):
    return F.contrib.while_loop(lambda value: value.sum() < 1e9, lambda value: (value, value * x), x * 1, 2)


def chosen(F, x, y):
    return [F.contrib.cond(sign * x.sum() > 0, lambda: x * y, lambda: F.exp(y)) for sign in (1, -1)]


CASES = [
    expression("foreach-nested-states", nested, normal(3, 2), normal(3), normal(2), normal(2, seed=1)),
    expression("foreach-in-foreach", twice, normal(2, 2, 2), normal(2)),
    expression("while_loop", counted, normal(2), normal(2, seed=1)),
    expression("while_loop-limit", limited, normal(2)),
    expression("cond", chosen, normal(2), normal(2, seed=1)),
]
