// Selects the version of each record that is written by each CUPTI release listed in cuda.mk.
#pragma once

#include <cupti.h>

#if CUPTI_API_VERSION >= 130500
using KernelRecord = CUpti_ActivityKernel13;
using CopyRecord = CUpti_ActivityMemcpy7;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP5;
using MemsetRecord = CUpti_ActivityMemset5;
#else
using KernelRecord = CUpti_ActivityKernel9;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP4;
using MemsetRecord = CUpti_ActivityMemset4;
#endif

#if CUPTI_API_VERSION < 28
using CopyRecord = CUpti_ActivityMemcpy5;
using SyncRecord = CUpti_ActivitySynchronization;
using EventRecord = CUpti_ActivityCudaEvent;
#else
using SyncRecord = CUpti_ActivitySynchronization2;
using EventRecord = CUpti_ActivityCudaEvent2;
#endif

#if CUPTI_API_VERSION == 28
using CopyRecord = CUpti_ActivityMemcpy6;
#endif
