// Keeps the table linkable while a command has no file.
#include "pagesnoop/cli/command.h"

__attribute__((weak)) const struct command command_record = {.name = ""};
__attribute__((weak)) const struct command command_report = {.name = ""};
__attribute__((weak)) const struct command command_top = {.name = ""};
__attribute__((weak)) const struct command command_dump = {.name = ""};
__attribute__((weak)) const struct command command_diff = {.name = ""};
__attribute__((weak)) const struct command command_maps = {.name = ""};
__attribute__((weak)) const struct command command_advise = {.name = ""};
__attribute__((weak)) const struct command command_promote = {.name = ""};
__attribute__((weak)) const struct command command_doctor = {.name = ""};
__attribute__((weak)) const struct command command_complete = {.name = ""};
