// Package docs checks the links of the manual. An example is tested beside what it runs, and tools/reference checks the generated pages.
package docs
