#include "grammar/machine.h"

#include <stdlib.h>
#include <string.h>

enum {
    STEPS_PER_NODE = 64
};

static uint32_t add_node(struct machine *machine, struct node node)
{
    if (machine->n_nodes > MACHINE_RETURN && !workshop_spend(machine->shop, STEPS_PER_NODE))
        return MACHINE_DEAD;
    ARRAY_GROW(machine->nodes, machine->capacity, machine->n_nodes + 1);
    machine->nodes[machine->n_nodes] = node;
    return (uint32_t)machine->n_nodes++;
}

void machine_init(struct machine *machine, struct workshop *shop)
{
    *machine = (struct machine){.shop = shop};
    add_node(machine, (struct node){NODE_DEAD});
    add_node(machine, (struct node){NODE_RETURN});
}

void machine_release(struct machine *machine)
{
    free(machine->nodes);
    map_free(&machine->spellings);
}

uint32_t machine_byte(struct machine *machine, uint8_t first, uint8_t last, uint32_t next)
{
    return add_node(machine, (struct node){NODE_BYTE, next, MACHINE_DEAD, first, last});
}

uint32_t machine_text(struct machine *machine, const char *text, uint32_t next)
{
    for (size_t i = strlen(text); i-- > 0;)
        next = machine_byte(machine, (uint8_t)text[i], (uint8_t)text[i], next);
    return next;
}

uint32_t machine_either(struct machine *machine, uint32_t a, uint32_t b)
{
    if (a == MACHINE_DEAD || b == MACHINE_DEAD)
        return a == MACHINE_DEAD ? b : a;
    return add_node(machine, (struct node){NODE_FORK, a, b});
}

uint32_t machine_call(struct machine *machine, uint32_t rule, uint32_t min, uint32_t max,
                      uint32_t next)
{
    if (min > max || max == 0)
        return min > max ? MACHINE_DEAD : next;
    return add_node(machine, (struct node){NODE_CALL, next, rule, min, max});
}

uint32_t machine_reserve(struct machine *machine)
{
    return add_node(machine, (struct node){NODE_FORK});
}

void machine_define(struct machine *machine, uint32_t reserved, uint32_t next)
{
    if (reserved != MACHINE_DEAD)
        machine->nodes[reserved].next = next;
}

static bool leads_on(const struct node *node, const bool *is_live)
{
    if (node->kind == NODE_FORK)
        return is_live[node->next] || is_live[node->other];
    return is_live[node->next] &&
           (node->kind == NODE_BYTE || node->min == 0 || is_live[node->other]);
}

/* Life spreads backwards from the return. Link 2 * N is N's `next`, and the one after its `other`.
 */
void machine_prune(struct machine *machine)
{
    size_t n_nodes = machine->n_nodes;
    uint32_t *first_link = xcalloc(n_nodes, sizeof *first_link); /* that leads to each node */
    uint32_t *next_link = xcalloc(2 * n_nodes, sizeof *next_link);
    uint32_t *queue = xcalloc(n_nodes, sizeof *queue);
    bool *is_live = xcalloc(n_nodes, sizeof *is_live);
    size_t n_queued = 0;

    for (uint32_t link = 2 * (MACHINE_RETURN + 1); link < 2 * n_nodes; link++) {
        const struct node *node = &machine->nodes[link / 2];
        uint32_t target = link % 2 ? node->other : node->next;

        next_link[link] = first_link[target];
        first_link[target] = link;
    }
    is_live[queue[n_queued++] = MACHINE_RETURN] = true;
    for (size_t i = 0; i < n_queued; i++)
        for (uint32_t link = first_link[queue[i]]; link; link = next_link[link])
            if (!is_live[link / 2] && leads_on(&machine->nodes[link / 2], is_live))
                is_live[queue[n_queued++] = link / 2] = true;
    for (size_t i = 0; i < n_nodes; i++)
        if (!is_live[i])
            machine->nodes[i].kind = NODE_DEAD;
    free(first_link);
    free(next_link);
    free(queue);
    free(is_live);
    map_free(&machine->spellings);
    machine->shop = NULL;
}
