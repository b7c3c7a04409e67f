#include "cli/command.h"

extern const struct command command_record;
extern const struct command command_report;
extern const struct command command_top;
extern const struct command command_dump;
extern const struct command command_diff;
extern const struct command command_maps;
extern const struct command command_advise;
extern const struct command command_promote;
extern const struct command command_demote;
extern const struct command command_trial;
extern const struct command command_doctor;
extern const struct command command_complete;

const struct command *const commands[] = {
    &command_maps,  &command_record,  &command_report, &command_advise,
    &command_trial, &command_promote, &command_demote, &command_diff,
    &command_top,   &command_dump,    &command_doctor, &command_complete,
    NULL,
};

const struct command_group command_groups[] = {
    {&command_maps, "From a question to a measured gain, in this order"},
    {&command_promote, "To make the change, and check it"},
    {&command_top, "To look closer"},
    {&command_doctor, "If something is refused"},
    {0},
};
