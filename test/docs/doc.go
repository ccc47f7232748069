// Package docs holds the whole manual against the programs and the tree. An example is tested beside what it runs.
package docs
