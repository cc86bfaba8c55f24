package org.wherry;

import java.io.File;

/** How an {@link Instance} or a {@link Chat} runs. Zero and null select the defaults. */
public final class Options {
    /** Counting the caller's. The default is one for each core but a phone's little ones. */
    public int threads;

    /** Which GPU, as {@code wherry devices} numbers them. */
    public int gpu;

    /**
     * The first run times the GPU and CPU variants and keeps the faster. The result is remembered
     * in {@link #cacheFolder}.
     */
    public boolean gpuIfFaster;

    /** The library of the GPU's driver, which is otherwise searched for. */
    public String gpuLibrary;

    /** For compiled GPU kernels. A module that came from a Context defaults to its code cache. */
    public File cacheFolder;

    /** The folder that holds libwherry_hexagon_skel.so. */
    public File dspFolder;

    /** For a chat, the most tokens in a prompt and its reply. The default is the model's own. */
    public int context;
}
