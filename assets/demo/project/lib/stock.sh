# stock.txt: sku|name|price|count

# Sets name, price and count.
find_item() {
    while IFS='|' read -r item name price count; do
        [ "$item" = "$1" ] && return
    done <"$DATA/stock.txt"
    die "no item $1"
}

cmd_stock() {
    while IFS='|' read -r sku name price count; do
        printf '%s %3d  %s\n' "$sku" "$count" "$name"
    done <"$DATA/stock.txt"
}
