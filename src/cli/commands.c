#include "pagesnoop/cli/command.h"

extern const struct command command_record;
extern const struct command command_report;
extern const struct command command_top;
extern const struct command command_dump;
extern const struct command command_diff;
extern const struct command command_maps;
extern const struct command command_advise;
extern const struct command command_promote;
extern const struct command command_trial;
extern const struct command command_doctor;
extern const struct command command_complete;

const struct command *const commands[] = {
    &command_record, &command_report, &command_top,      &command_dump,
    &command_diff,   &command_maps,   &command_advise,   &command_promote,
    &command_trial,  &command_doctor, &command_complete, NULL,
};
