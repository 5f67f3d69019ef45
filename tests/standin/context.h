/* Primary contexts and the handles that belong to them. */
#ifndef ALIGN_TESTS_STANDIN_CONTEXT_H
#define ALIGN_TESTS_STANDIN_CONTEXT_H

#include <cuda.h>
#include <typeinfo>

#include "tests/standin/standin.h"

/* Opens a driver function that needs the calling thread to have a context. */
#define DRIVER_CALL()                                                                              \
    standin::Call call(__func__);                                                                  \
    if (CUresult refusal = standin::context_admit(call))                                           \
    return refusal

namespace standin
{

CUresult context_admit(const Call &call);

/* The card of this thread's context. */
CUdevice context_card();
bool context_card_is_odd(CUdevice card);

/* Gives this thread the context of CARD while it exists, as for work that runs there. */
class OnCard
{
  public:
    explicit OnCard(CUdevice card);
    ~OnCard();

  private:
    CUcontext earlier;
};

/* Whether the card is an sm_90, whose kernels may overlap. */
bool context_is_hopper();

/* Says why on stderr, as the real driver does not, and returns CODE. */
CUresult refuse(CUresult code, const char *why);

void handle_add(const void *handle, const std::type_info &type);
void handle_remove(const void *handle);

/* The real driver crashes on a stale handle, or takes it for a newer one. */
void handle_check(const void *handle, const std::type_info &type);

/* The card that made a live handle, which may be asked from any. */
CUdevice handle_card(const void *handle, const std::type_info &type);

template <class T> T *handle_new()
{
    T *handle = new T();

    handle_add(handle, typeid(T));
    return handle;
}

template <class T> T &live(T *handle)
{
    handle_check(handle, typeid(T));
    return *handle;
}

template <class T> void handle_delete(T *handle)
{
    handle_remove(&live(handle));
    delete handle;
}

} // namespace standin

#endif
