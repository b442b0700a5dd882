invoice_line() {
    printf '%-24s %8s\n' "$1" "$(format_money "$2")"
}

cmd_invoice() {
    [ $# -eq 1 ] || die "usage: till invoice ORDER"
    find_order "$1"
    find_item "$sku"
    net=$((price * quantity))
    tax=$(tax_on "$net")

    echo "Invoice $1 for $customer, $date"
    invoice_line "$quantity x $name" "$net"
    invoice_line "Tax at $TAX_PERCENT%" "$tax"
    invoice_line "Total" $((net + tax))
}
