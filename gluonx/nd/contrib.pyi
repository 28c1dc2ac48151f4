# Written by scripts/write_stubs.py.
from typing import Any

__all__ = ['boolean_mask', 'cond', 'foreach', 'multi_adamw_update', 'multi_lamb_update', 'multi_mp_adamw_update', 'multi_mp_lamb_update', 'rand_zipfian', 'while_loop', 'AdaptiveAvgPooling2D', 'BilinearResize2D', 'CTCLoss', 'DeformableConvolution', 'DeformablePSROIPooling', 'ModulatedDeformableConvolution', 'MultiBoxDetection', 'MultiBoxPrior', 'MultiBoxTarget', 'MultiProposal', 'PSROIPooling', 'Proposal', 'ROIAlign', 'SparseEmbedding', 'SyncBatchNorm', 'adamw_update', 'allclose', 'arange_like', 'bipartite_matching', 'box_decode', 'box_encode', 'box_iou', 'box_nms', 'box_non_maximum_suppression', 'cached_attention', 'ctc_loss', 'div_sqrt_dim', 'dot_product_attention', 'fft', 'gelu_tanh', 'gradientmultiplier', 'ifft', 'index_array', 'index_copy', 'interleaved_matmul_encdec_qk', 'interleaved_matmul_encdec_valatt', 'interleaved_matmul_selfatt_qk', 'interleaved_matmul_selfatt_valatt', 'isfinite', 'isinf', 'isnan', 'mp_adamw_update', 'quadratic', 'rotary_embedding', 'round_ste', 'sign_ste', 'write_cache']

def boolean_mask(data: Any, index: Any, axis: Any = 0, out: Any = None, name: Any = None) -> Any:
    """The slices of ``data`` along ``axis`` at which the vector ``index`` is not zero. It cannot be compiled."""

def cond(pred: Any, then_func: Any, else_func: Any, name: Any = None) -> Any:
    """``then_func()`` if the only element of ``pred`` is not zero, and otherwise ``else_func()``."""

def foreach(body: Any, data: Any, init_states: Any, name: Any = None) -> Any:
    """Run ``outputs, states = body(slices, states)`` along the first axis of ``data``."""

def multi_adamw_update(weights: Any, grads: Any, mean: Any, var: Any, rescale_grad: Any, lrs: Any, wds: Any, etas: Any, out: Any = None, name: Any = None, size: Any = 0, **kwargs: Any) -> Any:
    """``adamw_update`` of each weight. All but ``rescale_grad`` are lists."""

def multi_lamb_update(weights: Any, grads: Any, mean: Any, var: Any, step_count: Any, lrs: Any, wds: Any, out: Any = None, num_tensors: Any = 0, **kwargs: Any) -> Any:
    """Both phases of LAMB for each weight. The arguments are lists, and ``kwargs`` the phases' other options."""

def multi_mp_adamw_update(weights: Any, grads: Any, mean: Any, var: Any, weights32: Any, rescale_grad: Any, lrs: Any, wds: Any, etas: Any, out: Any = None, name: Any = None, size: Any = 0, **kwargs: Any) -> Any:
    """``mp_adamw_update`` of each weight. All but ``rescale_grad`` are lists."""

def multi_mp_lamb_update(weights: Any, grads: Any, mean: Any, var: Any, weights32: Any, step_count: Any, lrs: Any, wds: Any, out: Any = None, num_tensors: Any = 0, **kwargs: Any) -> Any:
    """``multi_lamb_update`` for 16-bit weights, computed on their float32 copies ``weights32``."""

def rand_zipfian(true_classes: Any, num_sampled: Any, range_max: Any, ctx: Any = None) -> Any:
    """Classes below ``range_max``, drawn with probability ``log((k + 2) / (k + 1)) / log(range_max + 1)``."""

def while_loop(cond: Any, func: Any, loop_vars: Any, max_iterations: Any = None, name: Any = None) -> Any:
    """Run ``outputs, loop_vars = func(*loop_vars)`` while ``cond(*loop_vars)`` holds, up to ``max_iterations`` times."""

def AdaptiveAvgPooling2D(data: Any, output_size: Any = (), *, out: Any = None, name: Any = None) -> Any:
    """Average over a grid of ``output_size`` bins: one number, or height and width. The default is a single bin."""

def BilinearResize2D(data: Any, like: Any = None, height: Any = 1, width: Any = 1, scale_height: Any = None, scale_width: Any = None, mode: Any = 'size', align_corners: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """Resize by linear interpolation along both axes. ``mode`` chooses each new length from the old one, ``n``:"""

def CTCLoss(data: Any, label: Any, data_lengths: Any = None, label_lengths: Any = None, use_data_lengths: Any = False, use_label_lengths: Any = False, blank_label: Any = 'first', *, out: Any = None, name: Any = None) -> Any:
    """The negative log-likelihood of each label sequence over all its alignments, of shape ``(batch,)``."""

def DeformableConvolution(data: Any, offset: Any, weight: Any, bias: Any = None, kernel: Any = (), stride: Any = (), dilate: Any = (), pad: Any = (), num_filter: Any = None, num_group: Any = 1, num_deformable_group: Any = 1, workspace: Any = None, no_bias: Any = False, layout: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``Convolution`` of ``(batch, channels, height, width)``, with each tap read at a shifted position."""

def DeformablePSROIPooling(data: Any, rois: Any, trans: Any = None, spatial_scale: Any = None, output_dim: Any = None, group_size: Any = None, pooled_size: Any = None, part_size: Any = 0, sample_per_part: Any = 1, trans_std: Any = 0.0, no_trans: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """``contrib.PSROIPooling`` with bins that move, giving ``(regions, output_dim, pooled_size, pooled_size)``."""

def ModulatedDeformableConvolution(data: Any, offset: Any, mask: Any, weight: Any, bias: Any = None, kernel: Any = (), stride: Any = (), dilate: Any = (), pad: Any = (), num_filter: Any = None, num_group: Any = 1, num_deformable_group: Any = 1, workspace: Any = None, no_bias: Any = False, im2col_step: Any = None, layout: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``DeformableConvolution`` whose taps are scaled by ``mask``, which has half as many channels as ``offset``."""

def MultiBoxDetection(cls_prob: Any, loc_pred: Any, anchor: Any, clip: Any = True, threshold: Any = 0.01, background_id: Any = 0, nms_threshold: Any = 0.5, force_suppress: Any = False, variances: Any = (0.1, 0.1, 0.2, 0.2), nms_topk: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """Detections ``(batch, anchors, 6)``: class, score and corners, by falling score. The class -1 marks a dropped row."""

def MultiBoxPrior(data: Any, sizes: Any = (1.0,), ratios: Any = (1.0,), clip: Any = False, steps: Any = (-1.0, -1.0), offsets: Any = (0.5, 0.5), *, out: Any = None, name: Any = None) -> Any:
    """Corner boxes round each pixel of ``(batch, channels, height, width)``, as fractions of the image: ``(1, n, 4)``."""

def MultiBoxTarget(anchor: Any, label: Any, cls_pred: Any, overlap_threshold: Any = 0.5, ignore_label: Any = -1.0, negative_mining_ratio: Any = -1.0, negative_mining_thresh: Any = 0.5, minimum_negative_samples: Any = 0, variances: Any = (0.1, 0.1, 0.2, 0.2), *, out: Any = None, name: Any = None) -> Any:
    """Box targets and their mask, both ``(batch, anchors * 4)``, and classes, ``(batch, anchors)``, with 0 for none."""

def MultiProposal(cls_prob: Any, bbox_pred: Any, im_info: Any, rpn_pre_nms_top_n: Any = 6000, rpn_post_nms_top_n: Any = 300, threshold: Any = 0.7, rpn_min_size: Any = 16, scales: Any = (4, 8, 16, 32), ratios: Any = (0.5, 1, 2), feature_stride: Any = 16, output_score: Any = False, iou_loss: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """Regions ``(batch * rpn_post_nms_top_n, 5)`` for ``ROIPooling``, and with ``output_score`` a column of scores."""

def PSROIPooling(data: Any, rois: Any, spatial_scale: Any, output_dim: Any, pooled_size: Any, group_size: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """Position-sensitive average pooling, giving ``(regions, output_dim, pooled_size, pooled_size)``."""

def Proposal(cls_prob: Any, bbox_pred: Any, im_info: Any, rpn_pre_nms_top_n: Any = 6000, rpn_post_nms_top_n: Any = 300, threshold: Any = 0.7, rpn_min_size: Any = 16, scales: Any = (4, 8, 16, 32), ratios: Any = (0.5, 1, 2), feature_stride: Any = 16, output_score: Any = False, iou_loss: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """Regions ``(batch * rpn_post_nms_top_n, 5)`` for ``ROIPooling``, and with ``output_score`` a column of scores."""

def ROIAlign(data: Any, rois: Any, pooled_size: Any, spatial_scale: Any, sample_ratio: Any = -1, position_sensitive: Any = False, aligned: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """Average bilinear samples of ``(batch, channels, height, width)``, giving ``(regions, channels, *pooled_size)``."""

def SparseEmbedding(data: Any, weight: Any, input_dim: Any = None, output_dim: Any = None, dtype: Any = None, sparse_grad: Any = False, *, out: Any = None, name: Any = None) -> Any:
    """The rows of ``weight``, ``(input_dim, output_dim)``, at the indices ``data``: ``(*data.shape, output_dim)``."""

def SyncBatchNorm(data: Any, gamma: Any, beta: Any, moving_mean: Any, moving_var: Any, eps: Any = 0.001, momentum: Any = 0.9, fix_gamma: Any = True, use_global_stats: Any = False, output_mean_var: Any = False, ndev: Any = 1, key: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``BatchNorm`` along axis 1, whose ``output_mean_var`` gives the variance itself. Only the layer pools shards."""

def adamw_update(weight: Any, grad: Any, mean: Any, var: Any, rescale_grad: Any, lr: Any, eta: Any, beta1: Any = 0.9, beta2: Any = 0.999, epsilon: Any = 1e-08, wd: Any = 0, clip_gradient: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """A step of AdamW, scaled by ``eta``. Nothing changes if ``rescale_grad`` is 0 or not finite."""

def allclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: Any = True, *, out: Any = None, name: Any = None) -> Any:
    """Whether ``abs(a - b) <= atol + rtol * abs(b)`` everywhere, as a uint8 with no axes."""

def arange_like(data: Any, start: Any = 0, step: Any = 1, repeat: Any = 1, ctx: Any = None, axis: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """``start, start + step, ...`` in the dtype and shape of ``data``, or as a vector as long as its ``axis``."""

def bipartite_matching(data: Any, is_ascend: Any = False, threshold: Any = None, topk: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """Greedily pair the rows and columns of the scores ``(..., rows, columns)``, while they beat ``threshold``."""

def box_decode(data: Any, anchors: Any, std0: Any = 1.0, std1: Any = 1.0, std2: Any = 1.0, std3: Any = 1.0, clip: Any = -1.0, format: Any = 'center', *, out: Any = None, name: Any = None) -> Any:
    """Corner boxes from the codes ``(batch, anchors, 4)`` and ``(1, anchors, 4)`` in ``format``, with no gradient."""

def box_encode(samples: Any, matches: Any, anchors: Any, refs: Any, means: Any, stds: Any, *, out: Any = None, name: Any = None) -> Any:
    """Regression targets and their mask, both ``(batch, anchors, 4)`` and with no gradient."""

def box_iou(lhs: Any, rhs: Any, format: Any = 'corner', *, out: Any = None, name: Any = None) -> Any:
    """Intersection over union of every pair: ``(*a, 4)`` and ``(*b, 4)`` give ``(*a, *b)``, with no gradient."""

def box_nms(data: Any, overlap_thresh: Any = 0.5, valid_thresh: Any = 0.0, topk: Any = -1, coord_start: Any = 2, score_index: Any = 1, id_index: Any = -1, background_id: Any = -1, force_suppress: Any = False, in_format: Any = 'corner', out_format: Any = 'corner', *, out: Any = None, name: Any = None) -> Any:
    """Non-maximum suppression of ``(..., boxes, fields)``: the survivors by falling score, then rows of -1."""

def box_non_maximum_suppression(data: Any, overlap_thresh: Any = 0.5, valid_thresh: Any = 0.0, topk: Any = -1, coord_start: Any = 2, score_index: Any = 1, id_index: Any = -1, background_id: Any = -1, force_suppress: Any = False, in_format: Any = 'corner', out_format: Any = 'corner', *, out: Any = None, name: Any = None) -> Any:
    """Non-maximum suppression of ``(..., boxes, fields)``: the survivors by falling score, then rows of -1."""

def cached_attention(queries: Any, keys: Any, values: Any, key_cache: Any, value_cache: Any, length: Any, mask: Any = None, valid_length: Any = None, num_heads: Any = 1, num_kv_heads: Any = None, causal: Any = False, dropout: Any = 0.0, *, out: Any = None, name: Any = None) -> Any:
    """``dot_product_attention`` for ``n`` positions that follow those in a cache. MXNet has no such operator."""

def ctc_loss(data: Any, label: Any, data_lengths: Any = None, label_lengths: Any = None, use_data_lengths: Any = False, use_label_lengths: Any = False, blank_label: Any = 'first', *, out: Any = None, name: Any = None) -> Any:
    """The negative log-likelihood of each label sequence over all its alignments, of shape ``(batch,)``."""

def div_sqrt_dim(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``data`` divided by the square root of the size of its last axis."""

def dot_product_attention(queries: Any, keys: Any, values: Any, mask: Any = None, valid_length: Any = None, num_heads: Any = 1, num_kv_heads: Any = None, causal: Any = False, dropout: Any = 0.0, *, out: Any = None, name: Any = None) -> Any:
    """``softmax(queries @ keys.T / sqrt(width)) @ values`` in each head. MXNet has no such operator."""

def fft(data: Any, compute_size: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """The Fourier transform along the last axis, which doubles: real and imaginary parts alternate."""

def gelu_tanh(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3)))``, which is near GELU. MXNet has no such operator."""

def gradientmultiplier(data: Any, scalar: Any = 1, is_int: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``data`` whose gradient is multiplied by ``scalar``."""

def ifft(data: Any, compute_size: Any = None, *, out: Any = None, name: Any = None) -> Any:
    """The real part of the inverse of ``fft``, not divided by the length."""

def index_array(data: Any, axes: Any = None, *, dtype: Any = 'int64', out: Any = None, name: Any = None) -> Any:
    """Each element's own coordinates along ``axes``, by default all: ``(*data.shape, len(axes))``."""

def index_copy(old_tensor: Any, index_vector: Any, new_tensor: Any, *, out: Any = None, name: Any = None) -> Any:
    """A copy of ``old_tensor`` in which row ``index_vector[i]`` is ``new_tensor[i]``."""

def interleaved_matmul_encdec_qk(queries: Any, keys_values: Any, heads: Any, *, out: Any = None, name: Any = None) -> Any:
    """Scaled scores ``(batch * heads, q, k)``."""

def interleaved_matmul_encdec_valatt(keys_values: Any, attention: Any, heads: Any, *, out: Any = None, name: Any = None) -> Any:
    """The values weighted by ``attention``, ``(batch * heads, q, k)``: ``(q, batch, heads * width)``."""

def interleaved_matmul_selfatt_qk(queries_keys_values: Any, heads: Any, *, out: Any = None, name: Any = None) -> Any:
    """Scaled scores ``(batch * heads, length, length)`` from ``(length, batch, heads * 3 * width)``."""

def interleaved_matmul_selfatt_valatt(queries_keys_values: Any, attention: Any, heads: Any, *, out: Any = None, name: Any = None) -> Any:
    """The values weighted by ``attention``, ``(batch * heads, length, length)``: ``(length, batch, heads * width)``."""

def isfinite(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """0 if ``x`` is infinite or NaN and 1 otherwise, for each element ``x``. The shape and dtype stay."""

def isinf(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 if ``x`` is infinite and 0 otherwise, for each element ``x``. The shape and dtype stay."""

def isnan(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """1 if ``x`` is NaN and 0 otherwise, for each element ``x``. The shape and dtype stay."""

def mp_adamw_update(weight: Any, grad: Any, mean: Any, var: Any, weight32: Any, rescale_grad: Any, lr: Any, eta: Any, beta1: Any = 0.9, beta2: Any = 0.999, epsilon: Any = 1e-08, wd: Any = 0, clip_gradient: Any = -1, *, out: Any = None, name: Any = None) -> Any:
    """``adamw_update`` for a 16-bit weight, computed on its float32 copy ``weight32``."""

def quadratic(data: Any, a: Any = 0, b: Any = 0, c: Any = 0, *, out: Any = None, name: Any = None) -> Any:
    """``a * data ** 2 + b * data + c``."""

def rotary_embedding(data: Any, offset: Any = None, num_heads: Any = 1, base: Any = 10000.0, *, out: Any = None, name: Any = None) -> Any:
    """Queries or keys, turned so that their products depend on the distance between them. MXNet has no such operator."""

def round_ste(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``round(data)``, through which the gradient passes unchanged."""

def sign_ste(data: Any, *, out: Any = None, name: Any = None) -> Any:
    """``sign(data)``, through which the gradient passes unchanged."""

def write_cache(cache: Any, data: Any, length: Any, *, out: Any = None, name: Any = None) -> Any:
    """``cache`` with ``data`` written after its first ``length`` positions. MXNet has no such operator."""
