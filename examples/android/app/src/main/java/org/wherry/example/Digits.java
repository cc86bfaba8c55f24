package org.wherry.example;

/** Asks the digit reader about a small drawing. Nothing here needs Android. */
public final class Digits {
    private static final String DRAWING =
            "..#####."
          + "..#####."
          + ".....##."
          + "....##.."
          + "..#####."
          + "...##..."
          + "..##...."
          + "..##....";

    /** The answer, or what went wrong. */
    static String read(String modulePath) {
        float[] pixels = new float[DRAWING.length()];
        for (int i = 0; i < pixels.length; i++) {
            pixels[i] = DRAWING.charAt(i) == '#' ? 1 : 0;
        }
        try (Model model = new Model(modulePath, 2)) {
            float[] scores = model.run(pixels);
            int best = 0;
            for (int i = 1; i < scores.length; i++) {
                best = scores[i] > scores[best] ? i : best;
            }
            return "That is a " + best;
        } catch (RuntimeException error) {
            return error.getMessage();
        }
    }

    /** For a desktop JVM. Each argument is a module's path. */
    public static void main(String[] paths) {
        for (String path : paths) {
            System.out.println(read(path));
        }
    }
}
