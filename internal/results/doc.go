// Package results stores the finished tries of a run as archives, and reads them back.
//
// An archive is a tar file compressed with zstd, which tar --zstd unpacks. Each try is a zstd frame of its own, and a
// last frame ends the tar. So a try is read without its neighbours, and moves to another archive as it is. A frame holds
// the try's folder NAME and then NAME.sha256, which lists the digest of each file as sha256sum does.
//
// A [layout.Batch] says where each frame lies and what its digest is. An output is not trusted: no name in it leads out
// of the destination, and no try appears there before all its digests have held.
//
// Files are named from the top of the output, as in package layout.
//
// Beside the base, it may import run.
package results
