"""Train a Gluon network with SyncBatchNorm under your own jax.pmap, with Optax."""

import functools

from common import accuracy, batches, contexts, digits, network, parse

# isort: split
import jax
import optax

import gluonx as mx


def main():
    options = parse(__doc__)
    training, testing = digits()
    devices, ctx = jax.local_device_count(), contexts()[0]
    if options.batch_size % devices:
        raise SystemExit(f"pmap needs a --batch-size that is a multiple of the {devices} devices.")
    net = network(ctx)
    net.infer_shape(mx.nd.array(training[0][:1], ctx))
    apply, params, state = mx.functional(net)
    optimizer = optax.adam(0.003)

    @functools.partial(jax.pmap, axis_name="batch")
    def step(replica, x, y):
        params, state, optimizer_state, key = replica
        key, dropout_key = jax.random.split(key)

        def loss(params):
            logits, new_state = apply(params, state, x, training=True, key=dropout_key, axis_name="batch")
            return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean(), new_state

        grads, state = jax.grad(loss, has_aux=True)(params)
        updates, optimizer_state = optimizer.update(jax.lax.pmean(grads, "batch"), optimizer_state, params)
        return optax.apply_updates(params, updates), state, optimizer_state, key

    # Every device starts with the same parameters and a key of its own.
    start = (params, state, optimizer.init(params))
    replicas = jax.pmap(lambda key: (*start, key))(jax.random.split(jax.random.key(0), devices))
    for batch in batches(*training, options):
        replicas = step(replicas, *(array.reshape(devices, -1, *array.shape[1:]) for array in batch))
        if jax.default_backend() == "cpu":  # its virtual devices share a few threads, and a long queue deadlocks them
            jax.block_until_ready(replicas)

    params, state = jax.tree.map(lambda copies: jax.device_get(copies)[0], replicas[:2])
    net.load_dict({**params, **state})
    print(f"held-out accuracy on {devices} devices: {accuracy(net, *testing, ctx):.2%}")


if __name__ == "__main__":
    main()
