package shop

import (
	"testing"
	"time"
)

func want[T comparable](t *testing.T, got, want T) {
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCounts(t *testing.T) {
	want(t, opening, 120*time.Minute)
	want(t, Total([]int{3, 4}), 7)
	boxes, loose := Boxes(27)
	want(t, [2]uint8{boxes, loose}, [2]uint8{2, 3})
	stock := map[string]int{}
	want(t, Refund(stock, "egg", 2.5), -1.5)
	want(t, stock["the egg"], -1)
	want(t, Drain(2), 2)
}

func TestGrade(t *testing.T) {
	want(t, Grade(5), [3]bool{false, true, false})
	want(t, Grade(8), [3]bool{false, false, true})
	want(t, Grade(13), [3]bool{false, false, true})
}

func TestShipsFreeButNotAtTheBoundary(t *testing.T) {
	want(t, ShipsFree(60), true)
}
