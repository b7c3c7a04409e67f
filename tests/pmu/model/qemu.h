// What the model takes from QEMU 7.2. Debian ships no headers for it, but its binary exports these
// symbols: the plugin interface, and the internals that QEMU's own modules use.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct qemu_block;
struct qemu_instruction;
struct qemu_cpu;
struct qemu_region;

// --- The plugin interface ---

enum {
    QEMU_LOADS_AND_STORES = 3
};

typedef void qemu_run_hook(unsigned cpu, void *data);
typedef void qemu_access_hook(unsigned cpu, uint32_t kind, uint64_t address, void *data);

extern int qemu_plugin_version;
int qemu_plugin_install(uint64_t plugin, const void *info, int count, char **arguments);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin,
                                           void (*hook)(uint64_t, struct qemu_block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct qemu_block *block, qemu_run_hook *hook, int flags,
                                          void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_instruction *instruction,
                                            qemu_run_hook *hook, int flags, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct qemu_instruction *instruction, qemu_access_hook *hook,
                                      int flags, int directions, void *data);
size_t qemu_plugin_tb_n_insns(const struct qemu_block *block);
struct qemu_instruction *qemu_plugin_tb_get_insn(const struct qemu_block *block, size_t index);
const uint8_t *qemu_plugin_insn_data(const struct qemu_instruction *instruction);
size_t qemu_plugin_insn_size(const struct qemu_instruction *instruction);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_instruction *instruction);
bool qemu_plugin_mem_is_store(uint32_t kind);
unsigned qemu_plugin_mem_size_shift(uint32_t kind);

// --- CPUs ---

enum {
    QEMU_NMI = 0x200
};

struct byte_array { // GLib's
    uint8_t *bytes;
    unsigned size;
};
struct byte_array *g_byte_array_new(void);

extern __thread struct qemu_cpu *current_cpu;
struct qemu_cpu *qemu_get_cpu(int index);
int x86_cpu_gdb_read_register(struct qemu_cpu *cpu, struct byte_array *appended_to, int number);
int x86_cpu_gdb_write_register(struct qemu_cpu *cpu, void *value, int number);
int64_t cpu_get_ticks(void);
// Needs the I/O thread's lock.
void cpu_interrupt(struct qemu_cpu *cpu, int kind);
bool qemu_mutex_iothread_locked(void);
void qemu_mutex_lock_iothread_impl(const char *file, int line);
void qemu_mutex_unlock_iothread(void);
// Brings the registers up to date for an address in translated code.
bool cpu_restore_state(struct qemu_cpu *cpu, uintptr_t host_address);
_Noreturn void cpu_loop_exit_noexc(struct qemu_cpu *cpu);

// --- Memory and devices ---

int cpu_memory_rw_debug(struct qemu_cpu *cpu, uint64_t address, void *bytes, size_t size,
                        bool writes);
void cpu_physical_memory_rw(uint64_t address, void *bytes, uint64_t size, bool writes);

// These three begin as QEMU's do, and have room for the rest.
struct qemu_region {
    _Alignas(16) char unused[4096];
};
struct qemu_region_operations {
    uint64_t (*read)(void *data, uint64_t offset, unsigned size);
    void (*write)(void *data, uint64_t offset, uint64_t value, unsigned size);
    void *unused[30];
};
struct qemu_notifier {
    void (*notify)(struct qemu_notifier *notifier, void *data);
    void *unused[3];
};

struct qemu_region *get_system_memory(void);
void memory_region_init_io(struct qemu_region *region, void *owner,
                           const struct qemu_region_operations *operations, void *data,
                           const char *name, uint64_t size);
void memory_region_add_subregion_overlap(struct qemu_region *parent, uint64_t offset,
                                         struct qemu_region *region, int priority);
void qemu_add_machine_init_done_notifier(struct qemu_notifier *notifier);
