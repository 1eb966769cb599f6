"""Device time by class of kernel."""

import pytest

import tickline
from support.traces import TraceBuilder
from tickline._analysis.hardware.peaks import known_peak
from tickline._model.kinds import Kind

NAMES = {
    "gemm": [
        "nvjet_tst_128x256_64x4_2x1_v_bz_coopA_TNT",
        "void deep_gemm::sm90_fp8_gemm_1d2d_impl<0u, 7168u>(float*)",
        "void cutlass::Kernel2<cutlass_80_tensorop_bf16_s16816gemm_relu_bf16_tn_align8>(Params)",
        "void marlin::Marlin<__half, 256, 1, 8>(int4 const*)",
        "fused_moe_kernel",
        "triton_tem_fused_addmm_relu_3",
        "void gemv2T_kernel_val<int, int, float>(cublasGemvParams<float>)",
    ],
    "convolution": [
        "sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc",
        "void at::native::(anonymous namespace)::conv_depthwise2d_forward_kernel<3, float>(int)",
        "volta_fp16_s884cudnn_fp16_256x128_ldg8_relu_f2f_exp_small_nhwc2nchw_tn_v1",
        "igemm_wrw_gtcx2_nhwc_bf16_bx0_ex1",
    ],
    "attention": [
        "void flash::flash_fwd_splitkv_kernel<Flash_fwd_kernel_traits<128> >(Flash_fwd_params)",
        "void cutlass::device_kernel<flash::FlashAttnFwdSm90<cutlass::gemm::GemmShape> >(Params)",
        "fmha_cutlassF_bf16_aligned_64x64_rf_sm80(AttentionKernel<cutlass::bfloat16_t>::Params)",
        "cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16_knob_7",
        "void flashinfer::BatchDecodeWithPagedKVCacheKernel<(flashinfer::PosEncodingMode)0>(int)",
        "void vllm::paged_attention_v2_kernel<unsigned short, 128, 16>(float*)",
    ],
    "norm": [
        "void flashinfer::norm::FusedAddRMSNormKernel<8u, __nv_bfloat16>(float)",
        "MIOpenBatchNormFwdTrainSpatial",
        "triton_red_fused_add_native_layer_norm_5",
    ],
    "elementwise": [
        "triton_poi_fused_convolution_relu_0",
        "void at::native::vectorized_elementwise_kernel<4, batch_norm_calc_invstd>(int)",
        "void vllm::reshape_and_cache_flash_kernel<unsigned short>(long const*)",
        "void cudnn::engines_precompiled::nchwToNhwcKernel<float>(int)",
    ],
    "communication": [
        "ncclDevKernel_AllGather_RING_LL(ncclDevKernelArgsStorage<4096ul>)",
        "void dpsk::ep::internode_ll::dispatch<3, 10, 7168>(void*)",
        "void vllm::cross_device_reduce_1stage<__half, 8>(vllm::RankData*)",
    ],
    "other": ["my_kernel", "convert_properties"],
}


def classes_of(trace):
    rows = tickline.summarize(trace, by="class").to_dict()["rows"]
    return {row["name"]: (row["count"], row["total_ns"]) for row in rows}


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k, own in NAMES.items() for name in own])
def test_a_kernel_is_classified_by_its_name(kind, name):
    assert classes_of(TraceBuilder().kernel(0, 10, name).build()) == {kind: (1, 10)}


def test_the_table_adds_up_and_says_what_it_could_not_classify():
    builder = TraceBuilder().span("gemm", 0, 200).kernel(0, 50, "gemm").kernel(50, 75, "mine")
    builder.kernel(75, 95, "Memcpy HtoD", Kind.DEVICE_COPY).kernel(95, 100, "Memset", Kind.MEMSET)
    assert classes_of(builder.build()) == {"gemm": (1, 50), "other": (1, 25), "copy": (2, 25)}
    assert "25.00% of the device time could not" in str(
        tickline.summarize(builder.build(), by="class")
    )


def test_without_a_device_the_table_says_so():
    trace = TraceBuilder().span("work", 0, 10).build()
    assert "No device work" in str(tickline.summarize(trace, by="class"))


@pytest.mark.parametrize(
    ("name", "processors", "memory_gb", "architecture", "expected"),
    [
        ("NVIDIA B200", 148, 191.5, (10, 0), "B200"),
        ("NVIDIA GB200", 152, 198, (10, 0), None),
        ("AMD Instinct MI210", 104, 68.7, (9, 0), "MI210"),
        ("", 304, 206.1, (9, 4), "MI300X"),
        ("", 304, 274.9, (9, 4), None),
        ("", 228, 137, (9, 4), None),
    ],
)
def test_a_gpu_is_known_only_if_all_its_properties_fit(
    name, processors, memory_gb, architecture, expected
):
    properties = {"name": name, "numSms": processors, "totalGlobalMem": int(memory_gb * 1e9)}
    peak = known_peak(
        properties | dict(zip(("computeMajor", "computeMinor"), architecture, strict=True))
    )
    assert (peak and peak.name) == expected


def test_a_collective_in_symmetric_memory_has_the_size_of_its_buffer():
    inputs = {"Input Dims": [[32, 1024], [], []], "Input type": ["c10::BFloat16", "", ""]}
    builder = TraceBuilder().span(
        "symm_mem::multimem_all_reduce_", 0, 10, Kind.OPERATOR, args=inputs
    )
    builder.launch(2, 4, 1).kernel(20, 30, "multimem_all_reduce_kernel<8>", correlation=1)
    (row,) = tickline.collectives(builder.build()).to_dict()["collectives"]
    assert (row["name"], row["size_bytes"]) == ("all_reduce", 32 * 1024 * 2)
