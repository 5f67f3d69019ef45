#include "grammar/states.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    OUTERMOST = 0 /* the frame that returns to nothing */
};

/* A frame whose calls are still being found is numbered by its place in `open`, with this bit. */
#define OPEN ((uint32_t)1 << 31)

struct open_frame {
    struct thread_list calls;
    uint32_t number; /* once it is closed */
};

/* What this round has done at a node. */
struct mark {
    uint64_t round;
    size_t last_visit; /* from 1 */
    uint32_t frame;    /* of the rule that starts here, or OUTERMOST if it was not called */
};

struct visit {
    struct thread thread;
    size_t previous;
};

static void push(struct thread_list *list, struct thread thread)
{
    ARRAY_GROW(list->threads, list->capacity, list->count + 1);
    list->threads[list->count++] = thread;
}

static const struct thread *threads_of(size_t *count, const struct map *map, uint32_t number)
{
    *count = map->entries[number].key_length / sizeof(struct thread);
    return (const struct thread *)map->entries[number].key;
}

static struct mark *mark_of(struct states *states, uint32_t node)
{
    struct mark *mark = &states->marks[node];

    if (mark->round != states->round)
        *mark = (struct mark){states->round};
    return mark;
}

static bool is_first_visit(struct states *states, struct thread thread)
{
    struct mark *mark = mark_of(states, thread.node);

    for (size_t i = mark->last_visit; i > 0; i = states->visits[i - 1].previous)
        if (memcmp(&states->visits[i - 1].thread, &thread, sizeof thread) == 0)
            return false;
    ARRAY_GROW(states->visits, states->visits_capacity, states->n_visits + 1);
    states->visits[states->n_visits++] = (struct visit){thread, mark->last_visit};
    mark->last_visit = states->n_visits;
    return true;
}

static void enter(struct states *states, uint32_t rule, struct thread call)
{
    struct mark *mark = mark_of(states, rule);

    if (mark->frame == OUTERMOST) {
        ARRAY_GROW(states->open, states->open_capacity, states->n_open + 1);
        states->open[states->n_open] = (struct open_frame){0};
        mark->frame = OPEN | (uint32_t)states->n_open++;
        push(&states->pending, (struct thread){rule, mark->frame});
    }
    push(&states->open[mark->frame & ~OPEN].calls, call);
}

/* Calls are counted only for as long as their number matters. */
static void follow_call(struct states *states, const struct node *node, struct thread thread)
{
    if (thread.count >= node->min)
        push(&states->pending, (struct thread){node->next, thread.frame});
    if (thread.count == node->max || machine_is_dead(states->machine, node->other))
        return;
    thread.count += node->max != UNBOUNDED || thread.count < node->min;
    enter(states, node->other, thread);
}

static void follow(struct states *states, struct thread thread)
{
    const struct node *node = &states->machine->nodes[thread.node];
    size_t count;

    if (node->kind == NODE_BYTE || (node->kind == NODE_RETURN && thread.frame == OUTERMOST)) {
        push(&states->waiting, thread);
    } else if (node->kind == NODE_FORK) {
        push(&states->pending, (struct thread){node->next, thread.frame});
        push(&states->pending, (struct thread){node->other, thread.frame});
    } else if (node->kind == NODE_CALL) {
        follow_call(states, node, thread);
    } else if (node->kind == NODE_RETURN) {
        const struct thread *calls = threads_of(&count, &states->frames, thread.frame);

        for (size_t i = 0; i < count; i++)
            push(&states->pending, calls[i]);
    }
}

static int compare_threads(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;

    if (a->node != b->node)
        return a->node < b->node ? -1 : 1;
    if (a->frame != b->frame)
        return a->frame < b->frame ? -1 : 1;
    return (a->count > b->count) - (a->count < b->count);
}

/* The number of LIST in MAP, once its frames have theirs. */
static uint32_t close_list(struct states *states, struct map *map, struct thread_list *list)
{
    size_t n_distinct = 0;
    bool is_new;

    for (size_t i = 0; i < list->count; i++) {
        uint32_t *frame = &list->threads[i].frame;
        struct open_frame *open = *frame & OPEN ? &states->open[*frame & ~OPEN] : NULL;

        if (open && open->number == OUTERMOST)
            open->number = close_list(states, &states->frames, &open->calls);
        *frame = open ? open->number : *frame;
    }
    qsort(list->threads, list->count, sizeof *list->threads, compare_threads);
    for (size_t i = 0; i < list->count; i++)
        if (i == 0 || compare_threads(&list->threads[i], &list->threads[n_distinct - 1]) != 0)
            list->threads[n_distinct++] = list->threads[i];

    struct map_entry *entry =
        map_insert(map, list->threads, n_distinct * sizeof *list->threads, &is_new);

    states->n_bytes += is_new ? entry->key_length + 2 * sizeof *entry : 0;
    return (uint32_t)(entry - map->entries);
}

/* The state that the pending threads come to without reading a byte. */
static uint32_t settle(struct states *states)
{
    states->round++;
    states->n_visits = states->waiting.count = 0;
    while (states->pending.count > 0) {
        struct thread thread = states->pending.threads[--states->pending.count];

        if (is_first_visit(states, thread))
            follow(states, thread);
    }

    uint32_t state =
        states->waiting.count ? close_list(states, &states->sets, &states->waiting) : 0;

    while (states->n_open > 0)
        free(states->open[--states->n_open].calls.threads);
    return state;
}

void states_init(struct states *states, const struct machine *machine, uint32_t start)
{
    *states = (struct states){machine, .marks = xcalloc(machine->n_nodes, sizeof(struct mark))};
    states->n_bytes = machine->n_nodes * (sizeof(struct mark) + sizeof(struct node));
    map_insert(&states->sets, "", 0, NULL);
    map_insert(&states->frames, "", 0, NULL);
    push(&states->pending, (struct thread){start, OUTERMOST});
    settle(states);
}

void states_release(struct states *states)
{
    map_free(&states->sets);
    map_free(&states->frames);
    free(states->pending.threads);
    free(states->waiting.threads);
    free(states->open);
    free(states->visits);
    free(states->marks);
}

uint32_t states_step(struct range *same, struct states *states, uint32_t state, uint8_t byte)
{
    size_t count;
    const struct thread *threads = threads_of(&count, &states->sets, state);

    *same = (struct range){0, UINT8_MAX};
    for (size_t i = 0; i < count; i++) {
        const struct node *node = &states->machine->nodes[threads[i].node];
        struct range alike = {(int32_t)node->min, (int32_t)node->max};

        if (node->kind != NODE_BYTE)
            continue;
        if (byte < alike.first)
            alike = (struct range){0, alike.first - 1};
        else if (byte > alike.last)
            alike = (struct range){alike.last + 1, UINT8_MAX};
        else
            push(&states->pending, (struct thread){node->next, threads[i].frame});
        *same = (struct range){MAX(same->first, alike.first), MIN(same->last, alike.last)};
    }
    return settle(states);
}

/* The return has the lowest number that a thread can have. */
bool states_accepts(const struct states *states, uint32_t state)
{
    size_t count;
    const struct thread *threads = threads_of(&count, &states->sets, state);

    return count > 0 && threads[0].node == MACHINE_RETURN;
}

bool states_continues(const struct states *states, uint32_t state)
{
    size_t count;

    threads_of(&count, &states->sets, state);
    return count > (size_t)states_accepts(states, state);
}
