# Amounts are whole cents everywhere. Only format_money writes a decimal point.

TAX_PERCENT=19

format_money() {
    printf '%d.%02d' $(($1 / 100)) $(($1 % 100))
}

tax_on() {
    echo $(($1 * TAX_PERCENT / 100))
}
