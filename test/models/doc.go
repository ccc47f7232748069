// Package models tests real agents and real clients against model servers, directly and through the broker.
package models
