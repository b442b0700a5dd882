cmd_report() {
    orders=0
    sales=0
    while IFS='|' read -r id date customer sku quantity; do
        find_item "$sku"
        orders=$((orders + 1))
        sales=$((sales + price * quantity))
    done <"$DATA/orders.txt"
    echo "$orders orders, $(format_money "$sales") before tax"
}
