# Written by scripts/write_stubs.py.
from typing import Any

__all__ = ['Activation', 'BatchNorm', 'BilinearSampler', 'BlockGrad', 'CTCLoss', 'Cast', 'Concat', 'Convolution', 'Correlation', 'Crop', 'Deconvolution', 'Dropout', 'ElementWiseSum', 'Embedding', 'Flatten', 'FullyConnected', 'GridGenerator', 'GroupNorm', 'InstanceNorm', 'L2Normalization', 'LRN', 'LayerNorm', 'LeakyReLU', 'LinearRegressionOutput', 'LogisticRegressionOutput', 'MAERegressionOutput', 'MakeLoss', 'Pad', 'Pooling', 'RMSNorm', 'RNN', 'ROIPooling', 'Reshape', 'SVMOutput', 'SequenceLast', 'SequenceMask', 'SequenceReverse', 'SliceChannel', 'Softmax', 'SoftmaxActivation', 'SoftmaxOutput', 'SpatialTransformer', 'SwapAxis', 'UpSampling', 'abs', 'adam_update', 'add', 'add_n', 'amp_cast', 'amp_multicast', 'arange', 'arccos', 'arccosh', 'arcsin', 'arcsinh', 'arctan', 'arctanh', 'argmax', 'argmax_channel', 'argmin', 'argsort', 'batch_dot', 'batch_take', 'broadcast_add', 'broadcast_axes', 'broadcast_axis', 'broadcast_div', 'broadcast_equal', 'broadcast_greater', 'broadcast_greater_equal', 'broadcast_hypot', 'broadcast_lesser', 'broadcast_lesser_equal', 'broadcast_like', 'broadcast_logical_and', 'broadcast_logical_or', 'broadcast_logical_xor', 'broadcast_maximum', 'broadcast_minimum', 'broadcast_minus', 'broadcast_mod', 'broadcast_mul', 'broadcast_not_equal', 'broadcast_plus', 'broadcast_power', 'broadcast_sub', 'broadcast_to', 'cast', 'cast_storage', 'cbrt', 'ceil', 'choose_element_0index', 'clip', 'col2im', 'concat', 'cos', 'cosh', 'crop', 'ctc_loss', 'cumsum', 'degrees', 'depth_to_space', 'diag', 'divide', 'dot', 'elemwise_add', 'elemwise_div', 'elemwise_mul', 'elemwise_sub', 'empty', 'equal', 'erf', 'erfinv', 'exp', 'expand_dims', 'expm1', 'eye', 'fill_element_0index', 'fix', 'flatten', 'flip', 'floor', 'ftml_update', 'ftrl_update', 'full', 'gamma', 'gammaln', 'gather_nd', 'greater', 'greater_equal', 'hard_sigmoid', 'hypot', 'identity', 'im2col', 'khatri_rao', 'lamb_update_phase1', 'lamb_update_phase2', 'lesser', 'lesser_equal', 'linalg_det', 'linalg_extractdiag', 'linalg_extracttrian', 'linalg_gelqf', 'linalg_gemm', 'linalg_gemm2', 'linalg_inverse', 'linalg_makediag', 'linalg_maketrian', 'linalg_potrf', 'linalg_potri', 'linalg_slogdet', 'linalg_sumlogdiag', 'linalg_syevd', 'linalg_syrk', 'linalg_trmm', 'linalg_trsm', 'linspace', 'log', 'log10', 'log1p', 'log2', 'log_softmax', 'logical_and', 'logical_not', 'logical_or', 'logical_xor', 'make_loss', 'matmul', 'max', 'max_axis', 'maximum', 'mean', 'min', 'min_axis', 'minimum', 'modulo', 'moments', 'moveaxis', 'mp_lamb_update_phase1', 'mp_lamb_update_phase2', 'mp_nag_mom_update', 'mp_sgd_mom_update', 'mp_sgd_update', 'multi_lars', 'multi_sum_sq', 'multiply', 'nag_mom_update', 'nanprod', 'nansum', 'negative', 'norm', 'normal', 'not_equal', 'one_hot', 'ones', 'ones_like', 'pad', 'pick', 'power', 'prod', 'radians', 'random_exponential', 'random_gamma', 'random_generalized_negative_binomial', 'random_negative_binomial', 'random_normal', 'random_pdf_dirichlet', 'random_pdf_exponential', 'random_pdf_gamma', 'random_pdf_generalized_negative_binomial', 'random_pdf_negative_binomial', 'random_pdf_normal', 'random_pdf_poisson', 'random_pdf_uniform', 'random_poisson', 'random_randint', 'random_uniform', 'ravel_multi_index', 'rcbrt', 'reciprocal', 'relu', 'repeat', 'reshape', 'reshape_like', 'reverse', 'rint', 'rmsprop_update', 'rmspropalex_update', 'round', 'rsqrt', 'sample_exponential', 'sample_gamma', 'sample_generalized_negative_binomial', 'sample_multinomial', 'sample_negative_binomial', 'sample_normal', 'sample_poisson', 'sample_uniform', 'scatter_nd', 'sgd_mom_update', 'sgd_update', 'shape_array', 'shuffle', 'sigmoid', 'sign', 'signsgd_update', 'signum_update', 'sin', 'sinh', 'size_array', 'slice', 'slice_axis', 'slice_like', 'smooth_l1', 'softmax', 'softmax_cross_entropy', 'softmin', 'softsign', 'sort', 'space_to_depth', 'split', 'split_v2', 'sqrt', 'square', 'squeeze', 'stack', 'stop_gradient', 'subtract', 'sum', 'sum_axis', 'swapaxes', 'take', 'tan', 'tanh', 'tile', 'topk', 'transpose', 'tril', 'triu', 'true_divide', 'trunc', 'uniform', 'unravel_index', 'where', 'zeros', 'zeros_like']

def Activation(data: Any, act_type: Any, *, out: Any = None, name: Any = None) -> Any:
    """Apply ``"relu"``, ``"sigmoid"``, ``"tanh"``, ``"softrelu"`` (``log(1 + exp(x))``) or ``"softsign"``."""

def BatchNorm(data: Any, gamma: Any, beta: Any, moving_mean: Any, moving_var: Any, eps: Any = 0.001, momentum: Any = 0.9, fix_gamma: Any = True, use_global_stats: Any = False, output_mean_var: Any = False, axis: Any = 1, cudnn_off: Any = None, min_calib_range: Any = None, max_calib_range: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Normalize each channel along ``axis``. The other four arrays have shape ``(channels,)``."""

def BilinearSampler(data: Any, grid: Any, cudnn_off: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Read ``(batch, channels, height, width)`` at the points of ``grid``, ``(batch, 2, *result's size)``."""

def BlockGrad(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``data`` through which no gradient flows."""

def CTCLoss(data: Any, label: Any, data_lengths: Any = None, label_lengths: Any = None, use_data_lengths: Any = False, use_label_lengths: Any = False, blank_label: Any = 'first', *, out: Any = None, name: Any = None) -> Any:
    """The negative log-likelihood of each label sequence over all its alignments, of shape ``(batch,)``."""

def Cast(data: Any, dtype: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` as ``dtype``. Conversion to an integer type drops the fraction."""

def Concat(*data: Any, dim: Any = 1, out: Any = None, name: Any = None) -> Any:
    """The arrays joined along the axis ``dim``. Their other sizes must agree."""

def Convolution(data: Any, weight: Any, bias: Any = None, kernel: Any = (), stride: Any = (), dilate: Any = (), pad: Any = (), num_filter: Any = None, num_group: Any = 1, workspace: Any = None, no_bias: Any = False, cudnn_tune: Any = None, cudnn_off: Any = None, layout: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Cross-correlate ``data``, of shape ``(batch, channels, *space)``, with ``num_filter`` filters."""

def Correlation(data1: Any, data2: Any, kernel_size: Any = 1, max_displacement: Any = 1, stride1: Any = 1, stride2: Any = 1, pad_size: Any = 0, is_multiply: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """Compare patches of two ``(batch, channels, height, width)``, giving ``(batch, shifts**2, rows, columns)``."""

def Crop(*data: Any, offset: Any = (0, 0), h_w: Any = (0, 0), center_crop: Any = False, out: Any = None, name: Any = None) -> Any:
    """Cut ``(batch, channels, height, width)`` to the size ``h_w``, or to that of a second image."""

def Deconvolution(data: Any, weight: Any, bias: Any = None, kernel: Any = (), stride: Any = (), dilate: Any = (), pad: Any = (), adj: Any = (), target_shape: Any = (), num_filter: Any = None, num_group: Any = 1, workspace: Any = None, no_bias: Any = True, cudnn_tune: Any = None, cudnn_off: Any = None, layout: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """The transpose of ``Convolution``: each input position adds a weighted copy of the kernel to the result."""

def Dropout(data: Any, p: Any = 0.5, mode: Any = 'training', axes: Any = (), cudnn_off: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Zero each element with probability ``p`` and divide the rest by ``1 - p``."""

def ElementWiseSum(*args: Any, out: Any = None, name: Any = None) -> Any:
    """The sum of any number of arrays of one shape."""

def Embedding(data: Any, weight: Any, input_dim: Any = None, output_dim: Any = None, dtype: Any = None, sparse_grad: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The rows of ``weight``, ``(input_dim, output_dim)``, at the indices ``data``: ``(*data.shape, output_dim)``."""

def Flatten(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``(N, d1, ..., dk)`` as ``(N, d1 * ... * dk)``."""

def FullyConnected(data: Any, weight: Any, bias: Any = None, num_hidden: Any = None, no_bias: Any = False, flatten: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """``data @ weight.T + bias``, with ``weight`` of shape ``(num_hidden, features)``."""

def GridGenerator(data: Any, transform_type: Any, target_shape: Any = (0, 0), *, out: Any = None, name: Any = None) -> Any:
    """A grid for ``BilinearSampler``, of shape ``(batch, 2, height, width)``."""

def GroupNorm(data: Any, gamma: Any, beta: Any, num_groups: Any = 1, eps: Any = 1e-05, output_mean_var: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """Standardize each group of channels in each sample of ``(batch, channels, ...)``."""

def InstanceNorm(data: Any, gamma: Any, beta: Any, eps: Any = 0.001, *, out: Any = None, name: Any = None) -> Any:
    """Standardize each channel in each sample of ``(batch, channels, *space)``; the parameters are ``(channels,)``."""

def L2Normalization(data: Any, eps: Any = 1e-10, mode: Any = 'instance', *, out: Any = None, name: Any = None) -> Any:
    """``data / sqrt(sum(data ** 2) + eps)``."""

def LRN(data: Any, alpha: Any = 0.0001, beta: Any = 0.75, knorm: Any = 2.0, nsize: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Local response normalization of ``(batch, channels, ...)``: ``data / (knorm + alpha * m) ** beta``."""

def LayerNorm(data: Any, gamma: Any, beta: Any, axis: Any = -1, eps: Any = 1e-05, output_mean_var: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """Standardize along ``axis``, then scale and shift by vectors of that axis's size."""

def LeakyReLU(data: Any, gamma: Any = None, act_type: Any = 'leaky', slope: Any = 0.25, lower_bound: Any = 0.125, upper_bound: Any = 0.334, *, out: Any = None, name: Any = None) -> Any:
    """The relatives of ReLU that let negative inputs through. For ``x <= 0``, ``act_type`` gives:"""

def LinearRegressionOutput(data: Any, label: Any, grad_scale: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``data``, whose gradient is that of half of each sample's mean squared error."""

def LogisticRegressionOutput(data: Any, label: Any, grad_scale: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The sigmoid of ``data``, whose gradient is that of each sample's mean binary cross-entropy."""

def MAERegressionOutput(data: Any, label: Any, grad_scale: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``data``, whose gradient is that of each sample's mean absolute error."""

def MakeLoss(data: Any, grad_scale: Any = 1.0, valid_thresh: Any = 0.0, normalization: Any = 'null', *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``data`` whose gradient is ``grad_scale`` everywhere, whatever gradient reaches the result."""

def Pad(data: Any, mode: Any, pad_width: Any, constant_value: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """``data`` with a border."""

def Pooling(data: Any, kernel: Any = (), pool_type: Any = 'max', global_pool: Any = False, cudnn_off: Any = None, pooling_convention: Any = 'valid', stride: Any = (), pad: Any = (), p_value: Any = None, count_include_pad: Any = None, layout: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Reduce each window of ``data``, of shape ``(batch, channels, *space)`` unless ``layout`` puts channels last."""

def RMSNorm(data: Any, gamma: Any, axis: Any = -1, eps: Any = 1e-05, *, out: Any = None, name: Any = None) -> Any:
    """Divide by ``sqrt(mean(data**2) + eps)`` along ``axis``, then scale by a vector of that axis's size."""

def RNN(data: Any, parameters: Any, state: Any, state_cell: Any = None, sequence_length: Any = None, state_size: Any = None, num_layers: Any = None, bidirectional: Any = False, mode: Any = None, p: Any = 0.0, state_outputs: Any = False, projection_size: Any = None, lstm_state_clip_min: Any = None, lstm_state_clip_max: Any = None, lstm_state_clip_nan: Any = False, use_sequence_length: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """Run ``(time, batch, features)`` through layers of ``mode``: rnn_relu, rnn_tanh, lstm or gru."""

def ROIPooling(data: Any, rois: Any, pooled_size: Any, spatial_scale: Any, *, out: Any = None, name: Any = None) -> Any:
    """``contrib.ROIAlign`` with corners rounded to pixels and the maximum of each bin, or 0 for an empty one."""

def Reshape(data: Any, shape: Any = None, reverse: Any = False, target_shape: Any = None, keep_highest: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The elements of ``data`` in a new shape."""

def SVMOutput(data: Any, label: Any, margin: Any = 1, regularization_coefficient: Any = 1, use_linear: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``data``, ``(batch, classes)``, whose gradient is that of the squared or linear one-vs-all hinge."""

def SequenceLast(data: Any, sequence_length: Any = None, use_sequence_length: Any = False, axis: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """Each sequence's last step, ``(batch, ...)``, from ``(time, batch, ...)`` or with ``axis=1`` batch first."""

def SequenceMask(data: Any, sequence_length: Any = None, use_sequence_length: Any = False, value: Any = 0, axis: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """``data``, ``(time, batch, ...)`` or with ``axis=1`` batch first, with ``value`` past each sequence's length."""

def SequenceReverse(data: Any, sequence_length: Any = None, use_sequence_length: Any = False, axis: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """``data``, ``(time, batch, ...)`` or with ``axis=1`` batch first, with each sequence reversed. Padding stays."""

def SliceChannel(data: Any, num_outputs: Any, axis: Any = 1, squeeze_axis: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """A list of ``num_outputs`` equal parts along ``axis``, or the array itself if there is one part."""

def Softmax(data: Any, label: Any, grad_scale: Any = 1, ignore_label: Any = -1, multi_output: Any = False, use_ignore: Any = False, preserve_shape: Any = False, normalization: Any = 'null', out_grad: Any = False, smooth_alpha: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """The softmax of ``data``, whose gradient is that of the cross-entropy with ``label``."""

def SoftmaxActivation(data: Any, mode: Any = 'instance', *, out: Any = None, name: Any = None) -> Any:
    """``softmax`` along the last axis (``"instance"``) or along axis 1 (``"channel"``)."""

def SoftmaxOutput(data: Any, label: Any, grad_scale: Any = 1, ignore_label: Any = -1, multi_output: Any = False, use_ignore: Any = False, preserve_shape: Any = False, normalization: Any = 'null', out_grad: Any = False, smooth_alpha: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """The softmax of ``data``, whose gradient is that of the cross-entropy with ``label``."""

def SpatialTransformer(data: Any, loc: Any, target_shape: Any = (0, 0), transform_type: Any = 'affine', sampler_type: Any = 'bilinear', cudnn_off: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Resample ``(batch, channels, height, width)`` to ``target_shape`` by the affine maps ``loc``, ``(batch, 6)``."""

def SwapAxis(data: Any, dim1: Any = 0, dim2: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """``data`` with two axes exchanged."""

def UpSampling(*arrays: Any, data: Any = None, weight: Any = None, scale: Any, sample_type: Any, num_filter: Any = 0, multi_input_mode: Any = 'concat', num_args: Any = None, workspace: Any = None, out: Any = None, name: Any = None) -> Any:
    """Enlarge the first array by the whole factor ``scale``. The first two may be named ``data`` and ``weight``."""

def abs(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``|x|``, with slope 0 at 0, for each element ``x``. The shape and dtype stay."""

def adam_update(weight: Any, grad: Any, mean: Any, var: Any, lr: Any, beta1: Any = 0.9, beta2: Any = 0.999, epsilon: Any = 1e-08, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, lazy_update: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """A step of Adam. The caller folds the bias correction into ``lr``."""

def add(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs + rhs``, broadcast to a common shape."""

def add_n(*args: Any, out: Any = None, name: Any = None) -> Any:
    """The sum of any number of arrays of one shape."""

def amp_cast(data: Any, dtype: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` as ``dtype`` if it holds floats, and unchanged otherwise."""

def amp_multicast(*data: Any, num_outputs: Any = None, cast_narrow: Any = False, out: Any = None, name: Any = None) -> Any:
    """The arrays, with those that hold floats cast to the widest float type among them, or to the narrowest."""

def arange(start: Any, stop: Any = None, step: Any = 1.0, repeat: Any = 1, infer_range: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """The vector ``start, start + step, ...`` short of ``stop``, with each value ``repeat`` times."""

def arccos(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse cosine, in radians, for each element ``x``. The shape and dtype stay."""

def arccosh(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse hyperbolic cosine, for each element ``x``. The shape and dtype stay."""

def arcsin(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse sine, in radians, for each element ``x``. The shape and dtype stay."""

def arcsinh(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse hyperbolic sine, for each element ``x``. The shape and dtype stay."""

def arctan(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse tangent, in radians, for each element ``x``. The shape and dtype stay."""

def arctanh(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse hyperbolic tangent, for each element ``x``. The shape and dtype stay."""

def argmax(data: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The position of the first largest element along ``axis``, or in the flattened array."""

def argmax_channel(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``argmax`` along axis 1."""

def argmin(data: Any, axis: Any = None, keepdims: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The position of the first smallest element along ``axis``, or in the flattened array. See ``argmax``."""

def argsort(data: Any, axis: Any = -1, is_ascend: Any = True, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """The positions that sort ``data`` along ``axis``, or that sort it flattened if that is None."""

def batch_dot(lhs: Any, rhs: Any, transpose_a: Any = False, transpose_b: Any = False, forward_stype: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``(*batch, m, k)`` by ``(*batch, k, n)``, giving ``(*batch, m, n)``. A flag swaps its input's last two axes."""

def batch_take(a: Any, indices: Any, *, out: Any = None, name: Any = None) -> Any:
    """``a[i, indices[i]]`` for each row ``i``, in the shape of ``indices``, which are clipped."""

def broadcast_add(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs + rhs``, broadcast to a common shape."""

def broadcast_axes(data: Any, axis: Any = (), size: Any = (), *, out: Any = None, name: Any = None) -> Any:
    """``data`` with each given ``axis`` grown from 1 to the matching ``size``."""

def broadcast_axis(data: Any, axis: Any = (), size: Any = (), *, out: Any = None, name: Any = None) -> Any:
    """``data`` with each given ``axis`` grown from 1 to the matching ``size``."""

def broadcast_div(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs / rhs``, broadcast to a common shape. Integers stay integers, rounded towards zero."""

def broadcast_equal(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs == rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def broadcast_greater(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs > rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def broadcast_greater_equal(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs >= rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def broadcast_hypot(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``sqrt(lhs ** 2 + rhs ** 2)``, broadcast to a common shape."""

def broadcast_lesser(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs < rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def broadcast_lesser_equal(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs <= rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def broadcast_like(lhs: Any, rhs: Any, lhs_axes: Any = None, rhs_axes: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``lhs`` broadcast to the shape of ``rhs``, or only its ``lhs_axes`` to the sizes of the ``rhs_axes``."""

def broadcast_logical_and(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where both are nonzero and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def broadcast_logical_or(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where either is nonzero and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def broadcast_logical_xor(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where exactly one is nonzero and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def broadcast_maximum(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """The larger of each pair, broadcast to a common shape. A tie's gradient goes to the first array."""

def broadcast_minimum(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """The smaller of each pair, broadcast to a common shape. A tie's gradient goes to the first array."""

def broadcast_minus(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs - rhs``, broadcast to a common shape."""

def broadcast_mod(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs % rhs``, broadcast to a common shape. It has the sign of ``rhs``, and is 0 where ``rhs`` is."""

def broadcast_mul(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs * rhs``, broadcast to a common shape."""

def broadcast_not_equal(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs != rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def broadcast_plus(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs + rhs``, broadcast to a common shape."""

def broadcast_power(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs ** rhs``, broadcast to a common shape."""

def broadcast_sub(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs - rhs``, broadcast to a common shape."""

def broadcast_to(data: Any, shape: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` repeated along its axes of size 1 to fill ``shape``, in which 0 keeps a size."""

def cast(data: Any, dtype: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` as ``dtype``. Conversion to an integer type drops the fraction."""

def cast_storage(data: Any, stype: Any, *, out: Any = None, name: Any = None) -> Any:
    """A copy whose storage type is ``"default"``, ``"row_sparse"`` or, for a matrix, ``"csr"``."""

def cbrt(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The cube root, for each element ``x``. The shape and dtype stay."""

def ceil(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The least integer not below ``x``, for each element ``x``. The shape and dtype stay."""

def choose_element_0index(data: Any, index: Any, axis: Any = -1, keepdims: Any = False, mode: Any = 'clip', *, out: Any = None, name: Any = None) -> Any:
    """One element from each line of ``data`` along ``axis``. ``index`` and the result lack that axis."""

def clip(data: Any, a_min: Any, a_max: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` held within ``a_min`` and ``a_max``. The slope is 1 at both bounds."""

def col2im(data: Any, output_size: Any, kernel: Any, stride: Any = (), dilate: Any = (), pad: Any = (), *, out: Any = None, name: Any = None) -> Any:
    """The windows of ``im2col`` added back into an image of ``(batch, channels, *output_size)``."""

def concat(*data: Any, dim: Any = 1, out: Any = None, name: Any = None) -> Any:
    """The arrays joined along the axis ``dim``. Their other sizes must agree."""

def cos(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The cosine of ``x`` radians, for each element ``x``. The shape and dtype stay."""

def cosh(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The hyperbolic cosine, for each element ``x``. The shape and dtype stay."""

def crop(data: Any, begin: Any = None, end: Any = None, step: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]``. Any entry may be None."""

def ctc_loss(data: Any, label: Any, data_lengths: Any = None, label_lengths: Any = None, use_data_lengths: Any = False, use_label_lengths: Any = False, blank_label: Any = 'first', *, out: Any = None, name: Any = None) -> Any:
    """The negative log-likelihood of each label sequence over all its alignments, of shape ``(batch,)``."""

def cumsum(a: Any, axis: Any = None, dtype: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """The running sums along ``axis``, or over the flattened array, after conversion to ``dtype`` if it is given."""

def degrees(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``x`` radians in degrees, for each element ``x``. The shape and dtype stay."""

def depth_to_space(data: Any, block_size: Any, *, out: Any = None, name: Any = None) -> Any:
    """``(N, b * b * C, H, W)`` as ``(N, C, H * b, W * b)``, where ``b`` is ``block_size``."""

def diag(data: Any, k: Any = 0, axis1: Any = 0, axis2: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """A square matrix with the vector ``data`` on diagonal ``k``, or else that diagonal of ``data``."""

def divide(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs / rhs``, broadcast to a common shape. Integers stay integers, rounded towards zero."""

def dot(lhs: Any, rhs: Any, transpose_a: Any = False, transpose_b: Any = False, forward_stype: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """The sum of products over the last axis of ``lhs`` and the first of ``rhs``."""

def elemwise_add(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs + rhs`` for arrays of one shape."""

def elemwise_div(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs / rhs`` for arrays of one shape."""

def elemwise_mul(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs * rhs`` for arrays of one shape."""

def elemwise_sub(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs - rhs`` for arrays of one shape."""

def empty(shape: Any, ctx: Any = None, dtype: Any = 'float32', stype: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """An array of ``shape`` that is meant to be written before it is read."""

def equal(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs == rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def erf(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The error function, for each element ``x``. The shape and dtype stay."""

def erfinv(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse of the error function, for each element ``x``. The shape and dtype stay."""

def exp(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``e ** x``, for each element ``x``. The shape and dtype stay."""

def expand_dims(data: Any, axis: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` with a new axis of size 1 at position ``axis`` of the result."""

def expm1(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``exp(x) - 1``, accurate near 0, for each element ``x``. The shape and dtype stay."""

def eye(N: Any, M: Any = 0, k: Any = 0, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """An ``(N, M)`` matrix, square if ``M`` is 0, with ones on diagonal ``k``. Positive ``k`` is above the main one."""

def fill_element_0index(lhs: Any, mhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """A copy of the matrix ``lhs`` in which element ``rhs[i]`` of row ``i`` is ``mhs[i]``."""

def fix(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``x`` rounded towards zero, for each element ``x``. The shape and dtype stay."""

def flatten(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``(N, d1, ..., dk)`` as ``(N, d1 * ... * dk)``."""

def flip(data: Any, axis: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` in reverse order along one axis or several."""

def floor(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The greatest integer not above ``x``, for each element ``x``. The shape and dtype stay."""

def ftml_update(weight: Any, grad: Any, d: Any, v: Any, z: Any, lr: Any, beta1: Any = 0.6, beta2: Any = 0.999, epsilon: Any = 1e-08, t: Any = None, wd: Any = 0, rescale_grad: Any = 1, clip_grad: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """Step number ``t`` of FTML."""

def ftrl_update(weight: Any, grad: Any, z: Any, n: Any, lr: Any, lamda1: Any = 0.01, beta: Any = 1, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """A step of FTRL, with the L1 penalty ``lamda1``."""

def full(shape: Any, val: Any, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """An array of ``shape`` filled with ``val``, a number or an array that broadcasts to it."""

def gamma(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The gamma function, for each element ``x``. The shape and dtype stay."""

def gammaln(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``log(abs(gamma(x)))``, for each element ``x``. The shape and dtype stay."""

def gather_nd(data: Any, indices: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data[indices[0], ..., indices[M - 1]]``, of shape ``(*indices.shape[1:], *data.shape[M:])``."""

def greater(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs > rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def greater_equal(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs >= rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def hard_sigmoid(data: Any, alpha: Any = 0.2, beta: Any = 0.5, *, out: Any = None, name: Any = None) -> Any:
    """``alpha * x + beta`` held within 0 and 1, for each element ``x``. The slope is 0 at both corners."""

def hypot(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``sqrt(lhs ** 2 + rhs ** 2)``, broadcast to a common shape."""

def identity(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``data``."""

def im2col(data: Any, kernel: Any, stride: Any = (), dilate: Any = (), pad: Any = (), *, out: Any = None, name: Any = None) -> Any:
    """The windows of a convolution: ``(batch, channels, *size)`` gives ``(batch, channels * kernel size, windows)``."""

def khatri_rao(*args: Any, out: Any = None, name: Any = None) -> Any:
    """The Kronecker product of each column: matrices ``(m, k)`` and ``(n, k)`` give ``(m * n, k)``."""

def lamb_update_phase1(weight: Any, grad: Any, mean: Any, var: Any, beta1: Any = 0.9, beta2: Any = 0.999, epsilon: Any = 1e-06, t: Any = None, bias_correction: Any = True, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """The direction of step number ``t`` of LAMB."""

def lamb_update_phase2(weight: Any, g: Any, r1: Any, r2: Any, lr: Any, lower_bound: Any = -1, upper_bound: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """A step of LAMB against the direction ``g``, where ``r1`` is the weight's norm and ``r2`` that of ``g``."""

def lesser(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs < rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def lesser_equal(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs <= rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def linalg_det(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The determinant of each matrix: ``(*batch,)``, or ``(1,)`` for one matrix."""

def linalg_extractdiag(A: Any, offset: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """The diagonal that lies ``offset`` above the main one: ``(*batch, n - abs(offset))``."""

def linalg_extracttrian(A: Any, offset: Any = 0, lower: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """A lower triangle's entries row by row, or an upper one's column by column."""

def linalg_gelqf(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """``Q``, with orthonormal rows, and the lower triangular ``L`` with ``L @ Q == A``."""

def linalg_gemm(A: Any, B: Any, C: Any, transpose_a: Any = False, transpose_b: Any = False, alpha: Any = 1, beta: Any = 1, axis: Any = -2, *, out: Any = None, name: Any = None) -> Any:
    """``gemm2(A, B) + beta * C``, where ``C`` has the shape of the product."""

def linalg_gemm2(A: Any, B: Any, transpose_a: Any = False, transpose_b: Any = False, alpha: Any = 1, axis: Any = -2, *, out: Any = None, name: Any = None) -> Any:
    """``alpha`` times the product of the matrices whose rows run along ``axis`` and columns along the last axis."""

def linalg_inverse(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse of each matrix."""

def linalg_makediag(A: Any, offset: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """Square matrices with the last axis of ``A`` on the diagonal ``offset`` above the main one."""

def linalg_maketrian(A: Any, offset: Any = 0, lower: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """The triangular matrices from which ``extracttrian`` would give ``A``."""

def linalg_potrf(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The lower triangular ``L`` with ``L @ L.T == A``, for a positive definite ``A``."""

def linalg_potri(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The inverse of ``A @ A.T`` for a lower triangular ``A``, such as ``potrf`` gives."""

def linalg_slogdet(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The sign of each determinant, and the logarithm of its magnitude."""

def linalg_sumlogdiag(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """The sum of the logarithms of each diagonal: ``(*batch,)``, or ``(1,)`` for one matrix."""

def linalg_syevd(A: Any, *, out: Any = None, name: Any = None) -> Any:
    """A symmetric matrix's eigenvectors, as rows whose largest entry is positive, and its ascending eigenvalues."""

def linalg_syrk(A: Any, transpose: Any = False, alpha: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """``alpha * A @ A.T``, or ``alpha * A.T @ A`` with ``transpose``."""

def linalg_trmm(A: Any, B: Any, transpose: Any = False, rightside: Any = False, lower: Any = True, alpha: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """``alpha * A @ B``, or ``alpha * B @ A`` with ``rightside``, for a triangular ``A`` that may be transposed."""

def linalg_trsm(A: Any, B: Any, transpose: Any = False, rightside: Any = False, lower: Any = True, alpha: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The ``X`` for which ``trmm(A, X)`` with the same options is ``alpha * B``."""

def linspace(start: Any, stop: Any, num: Any, endpoint: Any = True, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """A vector of ``num`` evenly spaced values from ``start`` to ``stop``, which ``endpoint=False`` leaves out."""

def log(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The natural logarithm, for each element ``x``. The shape and dtype stay."""

def log10(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The logarithm to base 10, for each element ``x``. The shape and dtype stay."""

def log1p(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``log(1 + x)``, accurate near 0, for each element ``x``. The shape and dtype stay."""

def log2(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The logarithm to base 2, for each element ``x``. The shape and dtype stay."""

def log_softmax(data: Any, axis: Any = -1, temperature: Any = None, dtype: Any = None, use_length: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The logarithm of ``softmax``, computed without underflow."""

def logical_and(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where both are nonzero and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def logical_not(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 if ``x`` is 0 and 0 otherwise, for each element ``x``. The shape and dtype stay."""

def logical_or(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where either is nonzero and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def logical_xor(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where exactly one is nonzero and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def make_loss(data: Any, grad_scale: Any = 1.0, valid_thresh: Any = 0.0, normalization: Any = 'null', *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``data`` whose gradient is ``grad_scale`` everywhere, whatever gradient reaches the result."""

def matmul(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs @ rhs``: ``(..., m, k)`` by ``(..., k, n)`` gives ``(..., m, n)``, and the leading axes broadcast."""

def max(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The largest element. Every tie gets the whole gradient."""

def max_axis(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The largest element. Every tie gets the whole gradient."""

def maximum(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """The larger of each pair, broadcast to a common shape. A tie's gradient goes to the first array."""

def mean(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The mean. That of integers is rounded towards zero."""

def min(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The smallest element. Every tie gets the whole gradient."""

def min_axis(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The smallest element. Every tie gets the whole gradient."""

def minimum(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """The smaller of each pair, broadcast to a common shape. A tie's gradient goes to the first array."""

def modulo(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs % rhs``, broadcast to a common shape. It has the sign of ``rhs``, and is 0 where ``rhs`` is."""

def moments(data: Any, axes: Any = None, keepdims: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The mean and the biased variance over ``axes``, or over all."""

def moveaxis(tensor: Any, source: Any, destination: Any, *, out: Any = None, name: Any = None) -> Any:
    """``tensor`` with the axes ``source`` moved to ``destination``, and the others in their old order."""

def mp_lamb_update_phase1(weight: Any, grad: Any, mean: Any, var: Any, weight32: Any, beta1: Any = 0.9, beta2: Any = 0.999, epsilon: Any = 1e-06, t: Any = None, bias_correction: Any = True, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """``lamb_update_phase1`` for a 16-bit weight, computed on its float32 copy ``weight32``."""

def mp_lamb_update_phase2(weight: Any, g: Any, r1: Any, r2: Any, weight32: Any, lr: Any, lower_bound: Any = -1, upper_bound: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """``lamb_update_phase2`` for a 16-bit weight, computed on its float32 copy ``weight32``."""

def mp_nag_mom_update(weight: Any, grad: Any, mom: Any, weight32: Any, lr: Any, momentum: Any = 0, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """``nag_mom_update`` for a 16-bit weight, computed on its float32 copy ``weight32``."""

def mp_sgd_mom_update(weight: Any, grad: Any, mom: Any, weight32: Any, lr: Any, momentum: Any = 0, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, lazy_update: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """``sgd_mom_update`` for a 16-bit weight, computed on its float32 copy ``weight32``."""

def mp_sgd_update(weight: Any, grad: Any, weight32: Any, lr: Any, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, lazy_update: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """``sgd_update`` for a 16-bit weight, computed on its float32 copy ``weight32``."""

def multi_lars(lrs: Any, weights_sum_sq: Any, grads_sum_sq: Any, wds: Any, eta: Any, eps: Any, rescale_grad: Any = 1, *, out: Any = None, name: Any = None) -> Any:
    """The rates of LARS. Each of the four vectors has one entry for each weight."""

def multi_sum_sq(*data: Any, num_arrays: Any = None, out: Any = None, name: Any = None) -> Any:
    """The sum of squares of each array, as a float32 vector."""

def multiply(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs * rhs``, broadcast to a common shape."""

def nag_mom_update(weight: Any, grad: Any, mom: Any, lr: Any, momentum: Any = 0, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """A step with Nesterov's momentum."""

def nanprod(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The product, counting NaN as 1."""

def nansum(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The sum, counting NaN as 0."""

def negative(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``-x``, for each element ``x``. The shape and dtype stay."""

def norm(data: Any, ord: Any = 2, axis: Any = None, out_dtype: Any = None, keepdims: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The sum of magnitudes (``ord=1``) or the root of the sum of squares (``ord=2``) over ``axis``, or over all."""

def normal(loc: Any = 0, scale: Any = 1, shape: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Gaussian draws with mean ``loc`` and standard deviation ``scale``, of shape ``(*loc.shape, *shape)``."""

def not_equal(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 where ``lhs != rhs`` and 0 elsewhere, in the inputs' dtype, broadcast to a common shape."""

def one_hot(indices: Any, depth: Any, on_value: Any = 1, off_value: Any = 0, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """``(*indices.shape, depth)``, with ``on_value`` at each index. One out of range gives only ``off_value``."""

def ones(shape: Any, ctx: Any = None, dtype: Any = 'float32', stype: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """An array of ``shape`` filled with 1."""

def ones_like(data: Any, dtype: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Ones in the shape and dtype of ``data``. As in MXNet, ``dtype`` has no effect."""

def pad(data: Any, mode: Any, pad_width: Any, constant_value: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """``data`` with a border."""

def pick(data: Any, index: Any, axis: Any = -1, keepdims: Any = False, mode: Any = 'clip', *, out: Any = None, name: Any = None) -> Any:
    """One element from each line of ``data`` along ``axis``. ``index`` and the result lack that axis."""

def power(base: Any, exp: Any, *, out: Any = None, name: Any = None) -> Any:
    """``base ** exp``, broadcast to a common shape."""

def prod(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The product."""

def radians(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``x`` degrees in radians, for each element ``x``. The shape and dtype stay."""

def random_exponential(lam: Any = 1, shape: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Exponential draws with mean ``1 / lam``, of shape ``(*lam.shape, *shape)``."""

def random_gamma(alpha: Any = 1, beta: Any = 1, shape: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Gamma draws with shape parameter ``alpha`` and scale ``beta``, of shape ``(*alpha.shape, *shape)``."""

def random_generalized_negative_binomial(mu: Any = 1, alpha: Any = 1, shape: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Counts with mean ``mu`` and variance ``mu + alpha * mu ** 2``, as floats of shape ``(*mu.shape, *shape)``."""

def random_negative_binomial(k: Any = 1, p: Any = 1, shape: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Counts of failures before ``k`` successes of probability ``p``, as floats of shape ``(*k.shape, *shape)``."""

def random_normal(loc: Any = 0, scale: Any = 1, shape: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Gaussian draws with mean ``loc`` and standard deviation ``scale``, of shape ``(*loc.shape, *shape)``."""

def random_pdf_dirichlet(sample: Any, alpha: Any, is_log: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The Dirichlet density: ``(*batch, points, k)`` and ``(*batch, k)`` give ``(*batch, points)``."""

def random_pdf_exponential(sample: Any, lam: Any, is_log: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The exponential density with rate ``lam``."""

def random_pdf_gamma(sample: Any, alpha: Any, beta: Any, is_log: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The gamma density with shape ``alpha`` and rate ``beta``, which for the samplers is a scale."""

def random_pdf_generalized_negative_binomial(sample: Any, mu: Any, alpha: Any, is_log: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The negative binomial probability with mean ``mu`` and variance ``mu + alpha * mu ** 2``."""

def random_pdf_negative_binomial(sample: Any, k: Any, p: Any, is_log: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The probability of so many failures before ``k`` successes of probability ``p``."""

def random_pdf_normal(sample: Any, mu: Any, sigma: Any, is_log: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The Gaussian density with mean ``mu`` and standard deviation ``sigma``."""

def random_pdf_poisson(sample: Any, lam: Any, is_log: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The Poisson probability with mean ``lam``."""

def random_pdf_uniform(sample: Any, low: Any, high: Any, is_log: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """``1 / (high - low)`` at every point, even outside that range."""

def random_poisson(lam: Any = 1, shape: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Poisson counts with mean ``lam``, as floats of shape ``(*lam.shape, *shape)``."""

def random_randint(low: Any, high: Any, shape: Any = None, ctx: Any = None, dtype: Any = 'int32', *, out: Any = None, name: Any = None) -> Any:
    """Integers spread evenly from ``low`` to ``high - 1``, of ``shape``."""

def random_uniform(low: Any = 0, high: Any = 1, shape: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Draws spread evenly from ``low`` up to ``high``, of shape ``(*low.shape, *shape)``."""

def ravel_multi_index(data: Any, shape: Any, *, out: Any = None, name: Any = None) -> Any:
    """Flat positions ``(n,)`` in an array of ``shape``, from the coordinates ``(len(shape), n)``."""

def rcbrt(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``1 / cbrt(x)``, for each element ``x``. The shape and dtype stay."""

def reciprocal(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``1 / x``, for each element ``x``. The shape and dtype stay."""

def relu(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``max(x, 0)``, with slope 0 at 0, for each element ``x``. The shape and dtype stay."""

def repeat(data: Any, repeats: Any, axis: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Each element repeated ``repeats`` times along ``axis``. Without an axis the result is flat."""

def reshape(data: Any, shape: Any = None, reverse: Any = False, target_shape: Any = None, keep_highest: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The elements of ``data`` in a new shape."""

def reshape_like(lhs: Any, rhs: Any, lhs_begin: Any = None, lhs_end: Any = None, rhs_begin: Any = None, rhs_end: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``lhs`` with its axes ``lhs_begin:lhs_end`` reshaped to ``rhs.shape[rhs_begin:rhs_end]``; by default, all."""

def reverse(data: Any, axis: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` in reverse order along one axis or several."""

def rint(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The nearest integer, with halves going down, for each element ``x``. The shape and dtype stay."""

def rmsprop_update(weight: Any, grad: Any, n: Any, lr: Any, gamma1: Any = 0.95, epsilon: Any = 1e-08, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, clip_weights: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """A step of RMSProp."""

def rmspropalex_update(weight: Any, grad: Any, n: Any, g: Any, delta: Any, lr: Any, gamma1: Any = 0.95, gamma2: Any = 0.9, epsilon: Any = 1e-08, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, clip_weights: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """A step of centred RMSProp with momentum."""

def round(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The nearest integer, with halves going away from zero, for each element ``x``. The shape and dtype stay."""

def rsqrt(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``1 / sqrt(x)``, for each element ``x``. The shape and dtype stay."""

def sample_exponential(lam: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Exponential draws with mean ``1 / lam``, of shape ``(*lam.shape, *shape)``."""

def sample_gamma(alpha: Any = 1, beta: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Gamma draws with shape parameter ``alpha`` and scale ``beta``, of shape ``(*alpha.shape, *shape)``."""

def sample_generalized_negative_binomial(mu: Any = 1, alpha: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Counts with mean ``mu`` and variance ``mu + alpha * mu ** 2``, as floats of shape ``(*mu.shape, *shape)``."""

def sample_multinomial(data: Any, shape: Any = None, get_prob: Any = False, dtype: Any = 'int32', *, out: Any = None, name: Any = None) -> Any:
    """Class indices, ``(*batch, *shape)``, drawn with the probabilities in ``data``, ``(*batch, classes)``."""

def sample_negative_binomial(k: Any = 1, p: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Counts of failures before ``k`` successes of probability ``p``, as floats of shape ``(*k.shape, *shape)``."""

def sample_normal(mu: Any, sigma: Any, shape: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Gaussian draws with mean ``mu`` and standard deviation ``sigma``, of shape ``(*mu.shape, *shape)``."""

def sample_poisson(lam: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Poisson counts with mean ``lam``, as floats of shape ``(*lam.shape, *shape)``."""

def sample_uniform(low: Any = 0, high: Any = 1, shape: Any = None, dtype: Any = 'float32', ctx: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Draws spread evenly from ``low`` up to ``high``, of shape ``(*low.shape, *shape)``."""

def scatter_nd(data: Any, indices: Any, shape: Any, *, out: Any = None, name: Any = None) -> Any:
    """Zeros of ``shape`` with ``data`` placed where ``gather_nd`` would read it. Of repeated indices, one wins."""

def sgd_mom_update(weight: Any, grad: Any, mom: Any, lr: Any, momentum: Any = 0, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, lazy_update: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """A step of gradient descent with momentum."""

def sgd_update(weight: Any, grad: Any, lr: Any, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, lazy_update: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """A step of gradient descent."""

def shape_array(data: Any, *, dtype: Any = 'int64', out: Any = None, name: Any = None) -> Any:
    """The shape of ``data`` as a vector."""

def shuffle(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` with its slices along axis 0 in random order."""

def sigmoid(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``1 / (1 + exp(-x))``, for each element ``x``. The shape and dtype stay."""

def sign(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """-1, 0 or 1 by the sign of ``x``, for each element ``x``. The shape and dtype stay."""

def signsgd_update(weight: Any, grad: Any, lr: Any, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """A step against the sign of the gradient."""

def signum_update(weight: Any, grad: Any, mom: Any, lr: Any, momentum: Any = 0, wd: Any = 0, rescale_grad: Any = 1, clip_gradient: Any = -1, wd_lh: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """A step along the sign of the momentum. ``wd_lh`` decays the weight directly."""

def sin(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The sine of ``x`` radians, for each element ``x``. The shape and dtype stay."""

def sinh(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The hyperbolic sine, for each element ``x``. The shape and dtype stay."""

def size_array(data: Any, *, dtype: Any = 'int64', out: Any = None, name: Any = None) -> Any:
    """The number of elements of ``data``, with shape ``(1,)``."""

def slice(data: Any, begin: Any = None, end: Any = None, step: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]``. Any entry may be None."""

def slice_axis(data: Any, axis: Any, begin: Any = 0, end: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """The positions ``begin:end`` along ``axis``. They must lie within it, and select something."""

def slice_like(data: Any, shape_like: Any, axes: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """The leading corner of ``data`` that is as large as ``shape_like`` along ``axes``, or along all axes."""

def smooth_l1(data: Any, scalar: Any = 1.0, *, out: Any = None, name: Any = None) -> Any:
    """``(scalar * x) ** 2 / 2`` where ``|x| < 1 / scalar ** 2`` and ``|x| - 0.5 / scalar ** 2`` elsewhere."""

def softmax(data: Any, length: Any = None, axis: Any = -1, temperature: Any = None, dtype: Any = None, use_length: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """``exp(data / temperature)``, scaled to sum to 1 along ``axis``."""

def softmax_cross_entropy(data: Any, label: Any, *, out: Any = None, name: Any = None) -> Any:
    """The summed cross-entropy, of shape ``(1,)``, of scores ``(batch, classes)`` and class indices ``(batch,)``."""

def softmin(data: Any, axis: Any = -1, temperature: Any = None, dtype: Any = None, use_length: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """``softmax(-data)``."""

def softsign(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``x / (1 + |x|)``, for each element ``x``. The shape and dtype stay."""

def sort(data: Any, axis: Any = -1, is_ascend: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """``data`` sorted along ``axis``, or flattened and sorted if that is None."""

def space_to_depth(data: Any, block_size: Any, *, out: Any = None, name: Any = None) -> Any:
    """``(N, C, H * b, W * b)`` as ``(N, b * b * C, H, W)``, where ``b`` is ``block_size``."""

def split(data: Any, num_outputs: Any, axis: Any = 1, squeeze_axis: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """A list of ``num_outputs`` equal parts along ``axis``, or the array itself if there is one part."""

def split_v2(ary: Any, indices_or_sections: Any, axis: Any = 0, squeeze_axis: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """Like ``split``, given either the number of equal parts or the rising positions at which to cut."""

def sqrt(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The square root, for each element ``x``. The shape and dtype stay."""

def square(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``x * x``, for each element ``x``. The shape and dtype stay."""

def squeeze(data: Any, axis: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``data`` without the given axes of size 1, or without all such. One element alone has shape ``(1,)``."""

def stack(*data: Any, axis: Any = 0, out: Any = None, name: Any = None) -> Any:
    """Arrays of one shape, joined along a new axis at position ``axis`` of the result."""

def stop_gradient(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``data`` through which no gradient flows."""

def subtract(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs - rhs``, broadcast to a common shape."""

def sum(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The sum."""

def sum_axis(data: Any, axis: Any = None, keepdims: Any = False, exclude: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The sum."""

def swapaxes(data: Any, dim1: Any = 0, dim2: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """``data`` with two axes exchanged."""

def take(a: Any, indices: Any, axis: Any = 0, mode: Any = 'clip', *, out: Any = None, name: Any = None) -> Any:
    """The slices of ``a`` at ``indices`` along ``axis``, whose place in the shape is taken by that of ``indices``."""

def tan(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The tangent of ``x`` radians, for each element ``x``. The shape and dtype stay."""

def tanh(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """The hyperbolic tangent, for each element ``x``. The shape and dtype stay."""

def tile(data: Any, reps: Any, *, out: Any = None, name: Any = None) -> Any:
    """The whole of ``data`` repeated ``reps`` times along each axis. Both are aligned at the last axis."""

def topk(data: Any, axis: Any = -1, k: Any = 1, ret_typ: Any = 'indices', is_ascend: Any = False, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """The ``k`` largest elements along ``axis``, or of the flattened array if that is None, in order."""

def transpose(data: Any, axes: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``data`` with its axes in the order ``axes``, or reversed."""

def tril(data: Any, k: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """``(..., rows, columns)`` with zeros above diagonal ``k``. The main one is 0, and those above it are positive."""

def triu(data: Any, k: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """``(..., rows, columns)`` with zeros below diagonal ``k``."""

def true_divide(lhs: Any, rhs: Any, *, out: Any = None, name: Any = None) -> Any:
    """``lhs / rhs``, broadcast to a common shape. Integers stay integers, rounded towards zero."""

def trunc(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``x`` without its fraction, for each element ``x``. The shape and dtype stay."""

def uniform(low: Any = 0, high: Any = 1, shape: Any = None, ctx: Any = None, dtype: Any = 'float32', *, out: Any = None, name: Any = None) -> Any:
    """Draws spread evenly from ``low`` up to ``high``, of shape ``(*low.shape, *shape)``."""

def unravel_index(data: Any, shape: Any, *, out: Any = None, name: Any = None) -> Any:
    """The coordinates ``(len(shape), *data.shape)`` of flat positions in an array of ``shape``."""

def where(condition: Any, x: Any, y: Any, *, out: Any = None, name: Any = None) -> Any:
    """``x`` where ``condition`` is nonzero and ``y`` elsewhere. All have one shape, or a vector chooses whole rows."""

def zeros(shape: Any, ctx: Any = None, dtype: Any = 'float32', stype: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """An array of ``shape`` filled with 0."""

def zeros_like(data: Any, dtype: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """Zeros in the shape and dtype of ``data``. As in MXNet, ``dtype`` has no effect."""
