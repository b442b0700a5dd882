# orders.txt: id|date|customer|sku|quantity

# Sets date, customer, sku and quantity.
find_order() {
    while IFS='|' read -r id date customer sku quantity; do
        [ "$id" = "$1" ] && return
    done <"$DATA/orders.txt"
    die "no order $1"
}

next_order_id() {
    last=1000
    while IFS='|' read -r id _; do
        last=$id
    done <"$DATA/orders.txt"
    echo $((last + 1))
}

cmd_order() {
    [ $# -eq 3 ] || die "usage: till order CUSTOMER SKU QUANTITY"
    id=$(next_order_id)
    find_item "$2"
    [ "$3" -le "$count" ] || die "only $count of $2 left"
    echo "$id|$TODAY|$1|$2|$3" >>"$DATA/orders.txt"
    echo "$id"
}
