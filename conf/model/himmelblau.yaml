name: himmelblau
