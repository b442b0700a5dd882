check "stock lists every item" "TIN  31  Tea tin" till stock
check "an invoice adds tax" "71.40" till invoice 1001
check "an unknown order is refused" "no order 7" till invoice 7
check "the report sums all orders" "3 orders, 120.00" till report
check "an order gets the next id" "1004" till order "Ada Byron" TIN 1
check "an order cannot exceed the stock" "only 2 of SEN left" till order "Ada Byron" SEN 3
