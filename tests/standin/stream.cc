/* Streams, events and graphs. */
#include "tests/standin/stream.h"

#include <deque>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "tests/standin/memory.h"

using namespace standin;

struct CUgraph_st {
    std::vector<Work> nodes;
};

struct CUgraphExec_st {
    std::vector<Work> nodes;
};

struct CUstream_st {
    std::deque<Work> queue;
    bool capturing, spoiled;
    CUstreamCaptureMode mode;
    std::thread::id capturer;
    std::vector<Work> captured;
};

struct CUevent_st {
    bool timed;
    CUstream stream;
    std::shared_ptr<long> reached; /* of the last record: the time, or -1 until then */
};

static auto &streams = *new std::set<CUstream>;
static long now_microseconds;

static CUstream_st &own_stream(CUstream stream)
{
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD)
        violation("a default stream is used");
    return live(stream);
}

template <class Condition> static void run_until(CUstream_st &stream, Condition is_done)
{
    if (is_done())
        return;

    DeviceAccess access;

    for (; !is_done(); stream.queue.pop_front()) {
        stream.queue.front().run();
        now_microseconds += stream.queue.front().microseconds;
    }
}

static void run_all(CUstream_st &stream)
{
    run_until(stream, [&] { return stream.queue.empty(); });
}

static CUresult spoil_capture(CUstream_st &stream)
{
    stream.spoiled = true;
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "this call cannot be made in a capture");
}

CUresult standin::stream_add(CUstream handle, Work work)
{
    CUstream_st &stream = own_stream(handle);

    if (stream.capturing) {
        stream.captured.push_back(std::move(work));
        return stream.spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
    }
    stream.queue.push_back(std::move(work));
    if (setting_is("STANDIN_EAGER", "1"))
        run_all(stream);
    return CUDA_SUCCESS;
}

CUresult standin::stream_forbid_capture()
{
    for (CUstream stream : streams) {
        bool own = stream->capturer == std::this_thread::get_id();

        if (stream->capturing && (stream->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
                                  (stream->mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL && own)))
            return spoil_capture(*stream);
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    DRIVER_CALL();
    if (flags > CU_STREAM_NON_BLOCKING)
        return refuse(CUDA_ERROR_INVALID_VALUE, "unknown stream flags");
    *stream = handle_new<CUstream_st>();
    streams.insert(*stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    DRIVER_CALL();
    run_all(own_stream(stream));
    streams.erase(stream);
    handle_delete(stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    DRIVER_CALL();
    if (own_stream(stream).capturing)
        return spoil_capture(*stream);
    if (CUresult refusal = stream_forbid_capture())
        return refusal;
    run_all(*stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    DRIVER_CALL();
    if (own_stream(stream).capturing)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is capturing already");
    stream->capturing = true;
    stream->spoiled = false;
    stream->mode = mode;
    stream->capturer = std::this_thread::get_id();
    stream->captured.clear();
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    Call call(__func__);

    *graph = nullptr;
    if (!own_stream(stream).capturing)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    if (stream->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        stream->capturer != std::this_thread::get_id())
        return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
    stream->capturing = false; /* also where it fails */
    if (CUresult refusal = context_admit(call))
        return refusal;
    if (stream->spoiled)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    *graph = handle_new<CUgraph_st>();
    (*graph)->nodes.swap(stream->captured);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags)
{
    DRIVER_CALL();
    if (flags != 0)
        violation("graph flags are not simulated");
    *executable = handle_new<CUgraphExec_st>();
    (*executable)->nodes = live(graph).nodes;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
    DRIVER_CALL();
    if (own_stream(stream).capturing)
        return spoil_capture(*stream);
    for (const Work &node : live(executable).nodes)
        stream_add(stream, node);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    DRIVER_CALL();
    handle_delete(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    DRIVER_CALL();
    handle_delete(executable);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    DRIVER_CALL();
    if (flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return refuse(CUDA_ERROR_INVALID_VALUE, "unknown event flags");
    *event = handle_new<CUevent_st>();
    (*event)->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    DRIVER_CALL();
    handle_delete(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    DRIVER_CALL();
    if (own_stream(stream).capturing)
        violation("an event that is recorded in a capture cannot be waited for or timed");
    live(event).stream = stream;
    event->reached = std::make_shared<long>(-1);
    return stream_add(stream, {[reached = event->reached] { *reached = now_microseconds; }, 1});
}

CUresult cuEventSynchronize(CUevent event)
{
    DRIVER_CALL();
    if (CUresult refusal = stream_forbid_capture())
        return refusal;
    if (live(event).reached && *event->reached < 0)
        run_until(*event->stream, [=] { return *event->reached >= 0; });
    return CUDA_SUCCESS;
}

/* The one call that may be given another card's handle. It waits for the last record so far. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    DRIVER_CALL();
    CUdevice card = handle_card(event, typeid(CUevent_st));

    if (flags != 0 || own_stream(stream).capturing || !event->reached)
        violation("only a plain wait for a recorded event, outside a capture, is simulated");

    auto wait = [card, source = event->stream, reached = event->reached] {
        OnCard on_card(card);

        if (*reached < 0)
            run_until(*source, [&] { return *reached >= 0; });
    };

    return stream_add(stream, {wait, 0});
}

/* Drivers before 12.8 have only the plain name, which cuda.h now hides. */
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    DRIVER_CALL();
    for (CUevent event : {start, end}) {
        if (!live(event).timed || !event->reached)
            return refuse(CUDA_ERROR_INVALID_HANDLE, "an event is untimed or was never recorded");
        if (*event->reached < 0)
            return refuse(CUDA_ERROR_NOT_READY, "an event was not waited for");
    }
    *milliseconds = float(*end->reached - *start->reached) / 1000;
    return CUDA_SUCCESS;
}

extern "C" CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end)
    __attribute__((alias("cuEventElapsedTime")));
