package shop

import "time"

const dozen = 3 * 4

// Every operator of the gate, in the places where rewriting is hard.

var opening = 2 * time.Hour

func Total(prices []int) (total int) {
	for i := 0; i < len(prices); i++ {
		total = total + prices[i]
	}
	return total
}

func Boxes(eggs uint8) (boxes, loose uint8) { return eggs / dozen, eggs % dozen }

func Refund(stock map[string]int, item string, price float64) float64 {
	stock["the "+item]--
	return -price - -1
}

func Grade(size int) [1 + 2]bool {
	return [...]bool{size > dozen+1, size <= 5 == (size != 0), 1 + 1: size >=
		1<<3}
}

func Drain(n uint64) uint64 {
	for n&1 != 0 {
		n = n &^ 1
	}
	return n
}
