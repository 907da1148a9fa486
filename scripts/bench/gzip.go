// Compresses standard input with Go's gzip, the encoder behind most published layers.
package main

import (
	"bufio"
	"compress/gzip"
	"errors"
	"flag"
	"io"
	"log"
	"os"
)

func main() {
	level := flag.Int("level", gzip.DefaultCompression, "from 1 to 9")
	flag.Parse()
	output := bufio.NewWriter(os.Stdout)
	encoder, err := gzip.NewWriterLevel(output, *level)
	if err != nil {
		log.Fatal(err)
	}
	_, err = io.Copy(encoder, os.Stdin)
	if err := errors.Join(err, encoder.Close(), output.Flush()); err != nil {
		log.Fatal(err)
	}
}
