#!/usr/bin/env bats

load ../helpers

teardown() {
    ! in_guest || rmdir /sys/fs/cgroup/shop.slice{/*/,}
    common_teardown
}

offers() {
    pagesnoop __complete "$@" | cut -f1 | sort | paste -sd' '
}

@test "completion offers cgroups by unit and by path, but no name with a control character" {
    in_guest || skip "needs a guest"
    mkdir -p /sys/fs/cgroup/shop.slice/{cart,catalog}.service /sys/fs/cgroup/shop.slice/$'ca\e[2J'
    assert_equal "$(offers record -G ca)" "cart.service catalog.service"
    assert_equal "$(offers top --cgroup /shop.slice/car)" "/shop.slice/cart.service"
    assert_equal "$(offers maps --cgroup=shop.slice/cat)" "--cgroup=shop.slice/catalog.service"
}
