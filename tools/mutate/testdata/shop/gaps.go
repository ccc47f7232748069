package shop

func ShipsFree(total int) bool { return total >= 50 }

func Tax(total int) int { return total / 5 }
