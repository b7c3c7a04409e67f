#include "pagesnoop/tally/member_shares.h"

#include <string.h>

static bool is_named(const struct laid_out_member *member, const char *path)
{
    size_t length = strlen(member->name);
    return *path == '.' && !strncmp(path + 1, member->name, length) &&
           (!path[1 + length] || path[1 + length] == '.');
}

static bool is_touched(const struct laid_out_member *member, const struct site *site)
{
    return member->offset - site->field_offset < site->field_size ||
           site->field_offset - member->offset < member->size;
}

// Members may overlap or have no length, so the name decides where it names one.
static void add_site(struct member_shares *shares, const struct data_type *type,
                     const struct site *site, double weight)
{
    const char *path = starts_with(site->field, type->name) ? site->field + strlen(type->name) : "";
    const struct laid_out_member *members = shares->members.items;
    size_t count = shares->members.count;
    shares->total += weight;
    shares->has_open_end |= !site->field_size || site->field_offset >= type->size;
    for (size_t i = 0; i < count; i++) {
        // A derived class may repeat a name of its base.
        if (is_named(&members[i], path) && (i == count - 1 || is_touched(&members[i], site))) {
            shares->weights[i] += weight;
            shares->has_open_end |= i == count - 1 && strstr(members[i].type, "[1]");
            return;
        }
    }
    for (size_t i = 0; i < count; i++)
        shares->weights[i] += is_touched(&members[i], site) ? weight : 0;
}

static uint64_t sampled_bytes(const struct member_shares *shares)
{
    uint64_t bytes = 0, end = 0;
    for (size_t i = 0; i < shares->members.count; i++) {
        const struct laid_out_member *member = &shares->members.items[i];
        if (shares->weights[i] > 0 && member->offset + member->size > end) {
            bytes += member->offset + member->size - max_u64(end, member->offset);
            end = member->offset + member->size;
        }
    }
    return bytes;
}

void member_shares_init(struct member_shares *shares, const struct type_tally *tally,
                        const struct data_type *type)
{
    *shares = (struct member_shares){.members = layout_decode(type->members, type->size)};
    shares->weights = xcalloc(shares->members.count + 1, sizeof(*shares->weights));
    MAP_FOR_EACH(entry, &tally->weights) {
        const struct site *site = catalog_site(tally->catalog, entry->key);
        const struct data_type *other = catalog_data_type(tally->catalog, site ? site->type : 0);
        if (!other || strcmp(other->name, type->name) != 0)
            continue;
        if (other->size == type->size && !strcmp(other->members, type->members))
            add_site(shares, type, site, (double)entry->value.number);
        else
            shares->namesakes += (double)entry->value.number;
    }
    shares->sampled_bytes = sampled_bytes(shares);
}

void member_shares_deinit(struct member_shares *shares)
{
    layout_deinit(&shares->members);
    free(shares->weights);
}
