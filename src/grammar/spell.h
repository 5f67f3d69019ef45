/* Characters as the bytes of a machine. */
#ifndef ALIGN_GRAMMAR_SPELL_H
#define ALIGN_GRAMMAR_SPELL_H

#include "grammar/machine.h"

enum spelling {
    SPELL_PLAIN, /* UTF-8 */

    /* Inside a JSON string. What must be escaped is, and what is not ASCII may be. */
    SPELL_JSON,
};

/* The rule that reads one character of SET. */
uint32_t spell_rule(struct machine *machine, struct charset set, enum spelling spelling);

uint32_t spell_dfa(struct machine *machine, struct dfa dfa, enum spelling spelling, uint32_t next);

#endif
